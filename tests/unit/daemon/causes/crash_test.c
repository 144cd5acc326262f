#include "base/clock.h"
#include "daemon/causes/crash.h"
#include "tests/unit/support/unit.h"

#include <signal.h>

/* Lanes keep only each thread's own records in order, so the loop's index picks the order here. */
START_TEST(the_earliest_signal_tells_how_a_process_crashed)
{
	_cleanup_(crash_deinit) struct crash crash = { 0 };
	_cleanup_(stack_unrefp) struct stack *stack =
		stack_new(&(const struct frame *){ frame_marker(MARKER_UNKNOWN) }, 1);
	for (uint32_t i = 0; i < 2; i++) {
		bool is_overflow = i == (uint32_t)_i;
		const struct event signal = { .until_ns = (is_overflow ? 1 : 2) * NS_PER_SECOND,
					      .tid = is_overflow ? 7 : 8,
					      .stack = stack };
		crash_note_signal(&crash, &signal, is_overflow, NULL);
	}
	struct event exit = crash_describe_exit(
		&crash, &(struct exit_note){ 3 * NS_PER_SECOND, .wait_status = SIGABRT });
	ck_assert_uint_eq(exit.values.at[EXIT_CAUSE], EXIT_CAUSE_STACK_OVERFLOW);
	ck_assert_uint_eq(exit.tid, 7);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, the_earliest_signal_tells_how_a_process_crashed, 0, 2);
}
