/* Loads the real programs, so it needs root. It samples nothing. */
#include "daemon/capture/capture.h"
#include "tests/unit/support/unit.h"

#include <pthread.h>

#define NO_SUCH_PID 0x7f000000

START_TEST(targets_past_the_limit_are_refused_until_one_goes)
{
	struct capture *capture;
	struct target_entry *entry, *last = NULL;
	struct process_identity identity = { .kernel_pid = NO_SUCH_PID };
	ck_assert_msg(capture_new(&capture, WAIT_CAPTURE_AUTO) == 0, "run this test with sudo");
	for (int i = 0; i < MAX_TARGETS; i++, identity.kernel_pid++)
		if (capture_add_target(capture, &identity, &last) < 0)
			ck_abort_msg("target %d was refused", i);
	ck_assert_int_eq(capture_add_target(capture, &identity, &entry), -ENOSPC);

	uint32_t old_ticket = last->ticket;
	capture_remove_target(capture, last);
	ck_assert_int_eq(capture_add_target(capture, &identity, &entry), 0);
	ck_assert_ptr_eq(entry, last);
	ck_assert_uint_ne(entry->ticket, old_ticket);
	capture_free(capture);
}
END_TEST

static void *park(void *unused)
{
	pause();
	return NULL;
}

static unsigned count_followed(const struct shared_tables *tables, const struct target_entry *entry)
{
	unsigned count = 0;
	for (size_t i = 0; i < MAX_THREADS; i++)
		count += tables->threads[i].wall_ticket == entry->wall_ticket;
	return count;
}

/* The usual kernel.pid_max allows no such number of threads, so most slots are marked as taken. */
START_TEST(threads_past_the_last_slot_are_counted_until_some_end)
{
	enum {
		N_FREE = 3
	};
	struct capture *capture;
	struct target_entry *entry;
	_cleanup_(buffer_deinit) struct buffer listed = { 0 };
	ck_assert_msg(capture_new(&capture, WAIT_CAPTURE_AUTO) == 0, "run this test with sudo");
	struct shared_tables *tables = capture_tables(capture);
	tables->n_slots_used = MAX_THREADS - N_FREE;
	ck_assert_int_eq(capture_visit_threads(capture, THREADS_LIST, getpid(), 0, &listed), 0);
	ck_assert_int_eq(capture_add_target(capture,
					    &((struct thread_snapshot *)listed.bytes)->identity,
					    &entry),
			 0);
	capture_follow_waits(capture, entry, 1);

	for (int round = 0; round < 2; round++) {
		pthread_t threads[N_FREE + 1];
		for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
			ck_assert_int_eq(pthread_create(&threads[i], NULL, park, NULL), 0);
		for (entry->n_unfollowed_waits = 0; entry->n_unfollowed_waits == 0; usleep(1000))
			capture_visit_threads(capture, THREADS_ENROL, getpid(), 0, &listed);
		ck_assert_uint_eq(entry->n_unfollowed_waits, 1);
		ck_assert_uint_eq(count_followed(tables, entry), N_FREE);

		for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
			pthread_cancel(threads[i]);
			pthread_join(threads[i], NULL);
		}
		while (count_followed(tables, entry) > 0)
			usleep(1000);
	}
	capture_free(capture);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, targets_past_the_limit_are_refused_until_one_goes);
	tcase_add_test(tests, threads_past_the_last_slot_are_counted_until_some_end);
}
