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

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, functions_past_the_limit_are_unknown_and_old_ones_stay);
	tcase_add_test(tests, functions_past_the_users_share_of_memory_are_unknown);
}
