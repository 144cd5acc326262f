/* Loads the real programs, so it needs root. It follows only its own threads. */
#include "base/clock.h"
#include "daemon/capture/capture.h"
#include "tests/unit/support/unit.h"

#include <pthread.h>
#include <sys/eventfd.h>

#define NO_SUCH_PID 0x7f000000
#define PERIOD_NS (100 * NS_PER_US)

static struct capture *start_capture(void)
{
	struct capture *capture;
	ck_assert_msg(capture_new(&capture, WAIT_CAPTURE_AUTO) == 0, "run this test with sudo");
	return capture;
}

START_TEST(targets_past_the_limit_are_refused_until_one_goes)
{
	struct capture *capture = start_capture();
	struct target_table *table = capture_target_table(capture);
	struct captured_target *target, *last = NULL;
	int old_owner, new_owner;
	struct process_identity identity = { .kernel_pid = NO_SUCH_PID };
	for (int i = 0; i < MAX_TARGETS; i++, identity.kernel_pid++)
		if (target_table_add(table, &identity, 0, &old_owner, &last) < 0)
			ck_abort_msg("target %d was refused", i);
	ck_assert_int_eq(target_table_add(table, &identity, 0, &new_owner, &target), -ENOSPC);

	struct record record = {
		.target_id = capture_shared_tables(capture)->targets[MAX_TARGETS - 1].id
	};
	ck_assert_ptr_eq(target_table_find_owner(table, &record), &old_owner);
	target_table_remove(last);
	ck_assert_int_eq(target_table_add(table, &identity, 0, &new_owner, &target), 0);
	ck_assert_ptr_eq(target, last);
	ck_assert_ptr_null(target_table_find_owner(table, &record));
	capture_free(capture);
}
END_TEST

static void *park(void *unused)
{
	pause();
	return NULL;
}

static void count_thread(void *owner, const struct open_wait *wait, bool is_reported)
{
	++*(unsigned *)owner;
}

static unsigned n_followed;

static unsigned count_followed(struct capture *capture)
{
	n_followed = 0;
	target_table_scan_threads(capture_target_table(capture), count_thread);
	return n_followed;
}

static struct captured_target *follow_self(struct capture *capture, uid_t uid)
{
	struct process_identity identity;
	struct captured_target *target;
	ck_assert_int_eq(
		thread_reader_identify(capture_thread_reader(capture), getpid(), &identity), 0);
	ck_assert_int_eq(target_table_add(capture_target_table(capture), &identity, uid,
					  &n_followed, &target),
			 0);
	captured_target_follow_waits(target, 1);
	return target;
}

/* Parks one thread more than there is room for beside this one, and ends them all again. */
static void assert_room_for(unsigned n_threads, struct capture *capture,
			    struct captured_target *target)
{
	pthread_t threads[8];
	thread_reader_follow(capture_thread_reader(capture), getpid());
	for (size_t i = 0; i < n_threads; i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, park, NULL), 0);
	uint64_t n_unfollowed = 0;
	for (; n_unfollowed == 0; usleep(1000)) {
		thread_reader_follow(capture_thread_reader(capture), getpid());
		n_unfollowed = captured_target_take_losses(target).n_unfollowed_waits;
	}
	ck_assert_uint_eq(n_unfollowed, 1);
	ck_assert_uint_eq(count_followed(capture), n_threads);

	for (size_t i = 0; i < n_threads; i++) {
		pthread_cancel(threads[i]);
		pthread_join(threads[i], NULL);
	}
	while (count_followed(capture) > 1)
		usleep(1000);
	/* A thread gives its entry back just after it stops being followed. */
	usleep(20000);
}

/* The usual kernel.pid_max allows no such number of threads, so most entries are marked as taken.
 */
START_TEST(threads_past_the_last_entry_are_counted_until_some_end)
{
	struct capture *capture = start_capture();
	capture_shared_tables(capture)->n_threads_used = MAX_THREADS - 3;
	struct captured_target *target = follow_self(capture, 0);
	assert_room_for(3, capture, target);
	assert_room_for(3, capture, target);
	capture_free(capture);
}
END_TEST

START_TEST(a_user_gets_half_of_the_thread_entries_and_leaves_the_rest)
{
	struct capture *capture = start_capture();
	struct shared_tables *tables = capture_shared_tables(capture);
	struct captured_target *greedy = follow_self(capture, 1000);
	tables->users[0].n_threads = MAX_THREADS / 2 - 2;
	assert_room_for(2, capture, greedy);

	target_table_remove(greedy);
	tables->users[0].n_threads = MAX_THREADS / 2;
	follow_self(capture, 1001);
	ck_assert_uint_eq(tables->users[1].max_threads, MAX_THREADS / 4);
	capture_free(capture);
}
END_TEST

static void spin_for(uint64_t cpu_ns)
{
	cpu_ns += clock_read(CLOCK_THREAD_CPUTIME_ID);
	while (clock_read(CLOCK_THREAD_CPUTIME_ID) < cpu_ns)
		;
}

static void add_wait(void *sum_ns, const struct record *record, size_t size)
{
	if (record->kind == RECORD_WAIT)
		*(uint64_t *)sum_ns += record->to_ns - record->from_ns;
}

START_TEST(time_on_a_cpu_that_no_tick_saw_is_no_part_of_the_next_wait)
{
	struct capture *capture = start_capture();
	uint64_t started_ns = clock_now(), waited_ns = 0;
	captured_target_set_period(follow_self(capture, 0), PERIOD_NS);
	ck_assert_int_eq(capture_run(capture, 0, true), 0);
	/* Unlike spin_for(), this loop leaves the kernel some CPU time that it has yet to bill. */
	for (uint64_t end_ns = clock_now() + 10 * NS_PER_MS; clock_now() < end_ns;)
		;
	thread_reader_follow(capture_thread_reader(capture), getpid());
	spin_for(100 * NS_PER_MS);
	usleep(20000);
	capture_run(capture, 0, false);
	capture_drain(capture, add_wait, &waited_ns);
	ck_assert_uint_ge(waited_ns, 19 * NS_PER_MS);
	ck_assert_uint_le(waited_ns, clock_now() - started_ns - 50 * NS_PER_MS);
	capture_free(capture);
}
END_TEST

static void *await_bell(void *bell)
{
	eventfd_read(*(int *)bell, &(eventfd_t){ 0 });
	return NULL;
}

static struct open_wait sleeper;

static void find_sleeper(void *owner, const struct open_wait *wait, bool is_reported)
{
	if (wait->tid != (uint32_t)gettid())
		sleeper = *wait;
}

static void keep_time(void *out, uint32_t tid, uint64_t woken_ns)
{
	*(uint64_t *)out = woken_ns;
}

static uint64_t find_wakeup(struct capture *capture)
{
	uint64_t woken_ns = 0;
	thread_reader_find_wakeups(capture_thread_reader(capture), &sleeper, 1, keep_time,
				   &woken_ns);
	return woken_ns;
}

START_TEST(a_woken_thread_that_gets_no_cpu_is_found_with_the_time_of_its_wakeup)
{
	struct capture *capture = start_capture();
	int bell = eventfd(0, 0);
	cpu_set_t one_cpu = { 0 };
	CPU_SET(sched_getcpu(), &one_cpu);
	/* The new thread inherits both, and so runs exactly when this one does not. */
	ck_assert_int_eq(sched_setaffinity(0, sizeof(one_cpu), &one_cpu), 0);
	ck_assert_int_eq(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }), 0);
	pthread_t thread;
	ck_assert_int_eq(pthread_create(&thread, NULL, await_bell, &bell), 0);
	usleep(100000);
	follow_self(capture, 0);
	thread_reader_follow(capture_thread_reader(capture), getpid());
	target_table_scan_threads(capture_target_table(capture), find_sleeper);
	ck_assert_uint_eq(find_wakeup(capture), 0);

	uint64_t before_ns = clock_now();
	eventfd_write(bell, 1);
	uint64_t after_ns = clock_now();
	spin_for(100 * NS_PER_MS);
	/* The scheduler's clock is as old as its last tick, unless the caller has just woken. */
	uint64_t woken_ns = find_wakeup(capture);
	ck_assert_uint_ge(woken_ns, before_ns - 20 * NS_PER_MS);
	ck_assert_uint_le(woken_ns, after_ns + 50 * NS_PER_MS);
	pthread_join(thread, NULL);
	capture_free(capture);
}
END_TEST

START_TEST(maps_are_sized_by_the_online_cpus)
{
	struct map_sizes small = programs_size_maps(2, 2),
			 hot_pluggable = programs_size_maps(2, 128);
	ck_assert_uint_eq(hot_pluggable.ring_bytes, small.ring_bytes);
	ck_assert_uint_eq(hot_pluggable.n_wait_buffers, small.n_wait_buffers);
	ck_assert_uint_le(hot_pluggable.n_scratch_cpus, 32);
	for (unsigned n_cpus = 1; n_cpus <= MAX_CPUS; n_cpus++)
		ck_assert_uint_le(programs_size_maps(n_cpus, n_cpus).ring_wakeup_bytes,
				  RING_WAKEUP_BYTES_MAX);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, targets_past_the_limit_are_refused_until_one_goes);
	tcase_add_test(tests, threads_past_the_last_entry_are_counted_until_some_end);
	tcase_add_test(tests, a_user_gets_half_of_the_thread_entries_and_leaves_the_rest);
	tcase_add_test(tests, time_on_a_cpu_that_no_tick_saw_is_no_part_of_the_next_wait);
	tcase_add_test(tests, a_woken_thread_that_gets_no_cpu_is_found_with_the_time_of_its_wakeup);
	tcase_add_test(tests, maps_are_sized_by_the_online_cpus);
}
