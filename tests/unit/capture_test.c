/* Loads the real programs, so it needs root. It samples nothing. */
#include "daemon/capture/capture.h"
#include "tests/unit/unit.h"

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

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, targets_past_the_limit_are_refused_until_one_goes);
}
