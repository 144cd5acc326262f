#include "daemon/profiler/batch.h"
#include "daemon/profiler/scope.h"
#include "tests/unit/support/unit.h"

START_TEST(a_backlog_keeps_bare_records_and_then_none)
{
	static struct {
		struct stack_record head;
		uint8_t bytes[STACK_COPY_MAX];
	} large = { .head.record = { .kind = RECORD_RUNNING, .tid = 7 } };
	_cleanup_(buffer_deinit) struct buffer records = { 0 };
	while (batch_append_record(&records, &large.head.record, sizeof(large)))
		;
	const struct record *last = (const struct record *)(records.bytes + records.size) - 1;
	ck_assert_uint_gt(records.size, BATCH_MAX_RECORD_BYTES - sizeof(large));
	ck_assert_uint_eq(last->kind, RECORD_LOST);
	ck_assert_uint_eq(last->tid, 7);

	for (int i = 0; i < 1000000; i++)
		batch_append_record(&records, &large.head.record, sizeof(large));
	ck_assert_uint_lt(records.size, BATCH_MAX_RECORD_BYTES * 5 / 4);
}
END_TEST

START_TEST(a_stack_too_large_to_copy_gives_both_its_ends)
{
	const uint64_t top = 0x7f0000000000;
	struct stack_extent whole = stack_extent_of(top - 4096, top, STACK_COPY_MAX);
	ck_assert_uint_eq(whole.address[0], top - 4096 - RED_ZONE_BYTES);
	ck_assert_uint_eq(whole.size[0] + whole.size[1], 4096 + RED_ZONE_BYTES);

	const uint64_t others[] = { top - (1 << 20), top + (1 << 20) };
	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		struct stack_extent ends = stack_extent_of(others[i], top, STACK_COPY_MAX);
		ck_assert_uint_eq(ends.address[0], others[i] - RED_ZONE_BYTES);
		ck_assert_uint_eq(ends.address[1] + ends.size[1], top);
		ck_assert_uint_eq(ends.size[0] + ends.size[1], STACK_COPY_MAX);
	}
}
END_TEST

START_TEST(a_cgroup_selects_those_below_it_and_not_its_namesakes)
{
	char parent[] = "/system.slice/shop/", *cgroups[] = { parent };
	const struct scope scope = { .include = { .cgroups = cgroups, .n_cgroups = 1 } };
	ck_assert(scope_selects(&scope, &(struct process_info){ .cgroup = "/system.slice/shop" }));
	ck_assert(
		scope_selects(&scope, &(struct process_info){ .cgroup = "/system.slice/shop/a" }));
	ck_assert(
		!scope_selects(&scope, &(struct process_info){ .cgroup = "/system.slice/shop2" }));
}
END_TEST

START_TEST(functions_past_the_limit_are_unknown_and_old_ones_stay)
{
	_cleanup_(function_table_deinit) struct function_table table = { 0 };
	char name[FUNCTION_TEXT_MAX + 2];
	struct function wanted = { .scope = name, .name = name };
	const struct function *first = NULL, *function = NULL;
	for (int i = 0; function != function_marker(MARKER_UNKNOWN); i++) {
		snprintf(name, sizeof(name), "%-*d", FUNCTION_TEXT_MAX + 1, i);
		function = function_intern(&table, &wanted);
		first = first ?: function;
	}
	ck_assert_uint_le(table.n_bytes, FUNCTION_TABLE_MAX_BYTES);
	ck_assert_uint_eq(strlen(first->name), FUNCTION_TEXT_MAX);
	ck_assert_ptr_eq(function_intern(&table, first), first);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, functions_past_the_limit_are_unknown_and_old_ones_stay);
	tcase_add_test(tests, a_backlog_keeps_bare_records_and_then_none);
	tcase_add_test(tests, a_stack_too_large_to_copy_gives_both_its_ends);
	tcase_add_test(tests, a_cgroup_selects_those_below_it_and_not_its_namesakes);
}
