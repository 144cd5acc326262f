#include "base/cleanup.h"
#include "daemon/model/frame_table.h"
#include "tests/unit/support/unit.h"

START_TEST(functions_past_the_limit_are_unknown_and_old_ones_stay)
{
	_cleanup_(frame_table_deinit) struct frame_table table = { 0 };
	char name[FUNCTION_TEXT_MAX + 2];
	struct function wanted = { .scope = name, .name = name };
	const struct function *first = NULL, *function = NULL;
	for (int i = 0; function != function_marker(MARKER_UNKNOWN); i++) {
		snprintf(name, sizeof(name), "%-*d", FUNCTION_TEXT_MAX + 1, i);
		function = function_intern(&table, &wanted);
		first = first ?: function;
	}
	ck_assert_uint_le(table.n_bytes, FRAME_TABLE_MAX_BYTES);
	ck_assert_uint_eq(strlen(first->name), FUNCTION_TEXT_MAX);
	ck_assert_ptr_eq(function_intern(&table, first), first);
}
END_TEST

START_TEST(functions_past_the_users_share_of_memory_are_unknown)
{
	struct ledger *ledger;
	ck_assert_int_eq(ledger_new(&ledger), 0);
	ledger_set_capacity(ledger, RESOURCE_MEMORY, 2 << 20);
	struct frame_table table = { .memory = { { ledger, 1000 }, RESOURCE_MEMORY } };
	char name[64];
	for (int i = 0; snprintf(name, sizeof(name), "Method%d", i); i++)
		if (function_intern(&table, &(struct function){ .name = name }) ==
		    function_marker(MARKER_UNKNOWN))
			break;
	ck_assert_uint_gt(table.by_hash.count, 1000);
	ck_assert_uint_le(table.n_bytes, 1 << 20);
	frame_table_deinit(&table);
	ck_assert_uint_eq(ledger_total(ledger, RESOURCE_MEMORY), 0);
	ledger_free(ledger);
}
END_TEST

START_TEST(one_line_is_one_frame_whatever_the_offset)
{
	_cleanup_(frame_table_deinit) struct frame_table table = { 0 };
	const struct function *total =
		function_intern(&table, &(struct function){ .name = "Total" });
	struct location first = { .line = 21, .file = "Cart.cs", .offset = 4 }, second = first;
	second.offset = 9;
	ck_assert_ptr_eq(frame_intern(&table, total, &first), frame_intern(&table, total, &second));
	first.line = second.line = 0;
	ck_assert_ptr_ne(frame_intern(&table, total, &first), frame_intern(&table, total, &second));
}
END_TEST

START_TEST(locations_leave_room_for_names)
{
	_cleanup_(frame_table_deinit) struct frame_table table = { 0 };
	char file[FUNCTION_TEXT_MAX];
	const struct function *total =
		function_intern(&table, &(struct function){ .name = "Total" });
	struct location location = { .file = file };
	do
		snprintf(file, sizeof(file), "%-*u", FUNCTION_TEXT_MAX - 1, ++location.line);
	while (frame_intern(&table, total, &location) != &total->frame);
	ck_assert_uint_gt(location.line, 1000);
	ck_assert_str_eq(function_intern(&table, &(struct function){ .name = "New" })->name, "New");
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, one_line_is_one_frame_whatever_the_offset);
	tcase_add_test(tests, locations_leave_room_for_names);
	tcase_add_test(tests, functions_past_the_limit_are_unknown_and_old_ones_stay);
	tcase_add_test(tests, functions_past_the_users_share_of_memory_are_unknown);
}
