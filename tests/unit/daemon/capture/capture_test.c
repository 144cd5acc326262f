/* Loads the real programs, so it needs root. It samples nothing. */
#include "daemon/capture/capture.h"
#include "tests/unit/support/unit.h"

#include <pthread.h>

#define NO_SUCH_PID 0x7f000000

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

static void count_thread(void *owner, const struct open_wait *wait)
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
	tcase_add_test(tests, maps_are_sized_by_the_online_cpus);
}
