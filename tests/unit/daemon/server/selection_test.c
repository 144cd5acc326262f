/* Which histories a dump takes. This file stands in for the recorder's listing. */
#include "daemon/server/selection.h"
#include "tests/unit/support/unit.h"

#define SECONDS(count) ((count)*NS_PER_SECOND)

/* History i is of pid 7, starts at second 10 i + 10, and belongs to user 1000 + i % 2. */
static size_t n_histories;
static uint64_t lifetime_ns;

bool recorder_next_history(const struct recorder *recorder, size_t *position,
			   struct history_info *info)
{
	if (*position == n_histories)
		return false;
	size_t i = n_histories - ++*position;
	*info = (struct history_info){
		.id = i + 1,
		.first_unix_ns = SECONDS(10 * i + 10),
		.last_unix_ns = SECONDS(10 * i + 10) + lifetime_ns,
		.process = { .pid = 7,
			     .start_ticks = i + 1,
			     .uid = 1000 + i % 2,
			     .owner_may_trace = true,
			     .name = "Shop" },
	};
	return true;
}

static struct selection selection;

static uint32_t choose(size_t count, uint64_t seconds_each, uid_t uid,
		       struct control_history request)
{
	_cleanup_(buffer_deinit) struct buffer problem = { 0 };
	n_histories = count;
	lifetime_ns = SECONDS(seconds_each);
	request.until_unix_ns = request.until_unix_ns ?: UINT64_MAX;
	return selection_make(&selection, NULL, &request, &(struct peer){ .uid = uid },
			      &SERVER_DEFAULT_SETTINGS, &problem);
}

START_TEST(a_pid_means_the_newest_process_that_the_caller_may_see)
{
	static const uid_t callers[] = { 0, 1000, 1001, 0 };
	static const uint64_t start_ticks[] = { 0, 0, 0, 2 }, expected[] = { 4, 3, 4, 2 };
	const struct control_history request = { .pid = 7, .start_ticks = start_ticks[_i] };
	ck_assert_uint_eq(choose(4, 5, callers[_i], request), 0);
	ck_assert_uint_eq(selection.count, 1);
	ck_assert_uint_eq(selection.items[0].history_id, expected[_i]);
}
END_TEST

START_TEST(a_name_means_every_process_in_the_range_oldest_first)
{
	struct control_history request = { .name = "Shop",
					   .since_unix_ns = SECONDS(22),
					   .until_unix_ns = SECONDS(32) };
	ck_assert_uint_eq(choose(4, 5, 0, request), 0);
	ck_assert_uint_eq(selection.count, 2);
	ck_assert(selection.items[0].history_id == 2 && selection.items[1].history_id == 3);
	ck_assert_uint_eq(choose(1, 5, 0, request), IPC_E_NOT_FOUND);
	ck_assert_uint_eq(choose(4, 5, 1002, request), IPC_E_NOT_FOUND);
}
END_TEST

START_TEST(several_choices_take_each_process_once_and_only_if_it_may_be_seen)
{
	struct control_history request = { .pid = 7, .more = { { { .name = "Shop" } }, 1 } };
	ck_assert_uint_eq(choose(4, 5, 0, request), 0);
	ck_assert_uint_eq(selection.count, 4);
	request.more.items[0].name = "Billing";
	ck_assert_uint_eq(choose(4, 5, 0, request), IPC_E_NOT_FOUND);
	request = (struct control_history){ .name = "", .is_of_all = true };
	ck_assert_uint_eq(choose(4, 5, 1001, request), 0);
	ck_assert(selection.count == 2 && selection.items[0].uid == 1001);
}
END_TEST

START_TEST(only_too_many_at_once_are_refused)
{
	const struct control_history request = { .name = "Shop" };
	ck_assert_uint_eq(choose(RECORDER_MAX_HISTORIES, 5, 0, request), 0);
	ck_assert_uint_eq(selection.count, RECORDER_MAX_HISTORIES);
	ck_assert_uint_eq(choose(HISTORY_EXPORT_MAX_AT_ONCE, 9999, 0, request), 0);
	ck_assert_uint_eq(choose(HISTORY_EXPORT_MAX_AT_ONCE + 1, 9999, 0, request), IPC_E_QUOTA);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_pid_means_the_newest_process_that_the_caller_may_see, 0, 4);
	tcase_add_test(tests, a_name_means_every_process_in_the_range_oldest_first);
	tcase_add_test(tests, several_choices_take_each_process_once_and_only_if_it_may_be_seen);
	tcase_add_test(tests, only_too_many_at_once_are_refused);
}
