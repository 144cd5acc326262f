#include "daemon/profiler/inbox.h"
#include "tests/unit/support/unit.h"

static struct {
	struct stack_record head;
	uint8_t bytes[STACK_COPY_MAX];
} large = { .head.record = { .kind = RECORD_RUNNING, .tid = 7 } };

static enum inbox_result add_large(struct inbox *inbox)
{
	return inbox_add(inbox, &large.head.record, sizeof(large));
}

START_TEST(a_backlog_keeps_bare_records_and_then_none)
{
	_cleanup_(inbox_deinit) struct inbox inbox = { 0 };
	while (add_large(&inbox) == INBOX_KEPT)
		;
	const struct record *last =
		(const struct record *)(inbox.records.bytes + inbox.records.size) - 1;
	ck_assert_uint_gt(inbox.records.size, INBOX_MAX_BYTES - sizeof(large));
	ck_assert_uint_eq(last->kind, RECORD_LOST);
	ck_assert_uint_eq(last->tid, 7);

	for (int i = 0; i < 1000000; i++)
		add_large(&inbox);
	ck_assert_uint_eq(add_large(&inbox), INBOX_DROPPED);
	ck_assert_uint_lt(inbox.records.size, INBOX_MAX_BYTES * 5 / 4);
}
END_TEST

START_TEST(one_users_backlog_leaves_memory_for_another)
{
	struct ledger *ledger;
	ck_assert_int_eq(ledger_new(&ledger), 0);
	ledger_set_capacity(ledger, RESOURCE_MEMORY, 8 << 20);
	struct inbox greedy = { .memory = { { ledger, 1000 }, RESOURCE_MEMORY } };
	struct inbox other = { .memory = { { ledger, 1001 }, RESOURCE_MEMORY } };
	while (add_large(&greedy) != INBOX_DROPPED)
		;
	ck_assert_uint_le(greedy.records.size, 4 << 20);
	ck_assert_uint_eq(add_large(&other), INBOX_KEPT);
	inbox_deinit(&greedy);
	inbox_deinit(&other);
	ck_assert_uint_eq(ledger_total(ledger, RESOURCE_MEMORY), 0);
	ledger_free(ledger);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_backlog_keeps_bare_records_and_then_none);
	tcase_add_test(tests, one_users_backlog_leaves_memory_for_another);
}
