/* Plays both sides: what BPF leaves out of a record, and what the daemon puts back. */
#include "daemon/profiler/stack_copies.h"
#include "tests/unit/support/unit.h"

#include <stdlib.h>

#define TOP 0x7f0000100000
#define MAX_BYTES (32 * DELTA_BLOCK_BYTES)
#define STEP_NS 1000000

struct thread {
	uint32_t tid;
	uint64_t words[MAX_BYTES / sizeof(uint64_t)]; /* the root is at their end */
};

static struct {
	struct stack_record head;
	struct delta_words words;
} sent;
static struct stack_hashes hashes;
static struct stack_copies copies;
static uint64_t now_ns = 1000 * DELTA_BASE_LASTS_NS;
static uint32_t epoch = 1;

static const uint8_t *bytes_of(const struct thread *thread, uint32_t size)
{
	return (const uint8_t *)thread->words + MAX_BYTES - size;
}

static void change(struct thread *thread, uint32_t bytes_from_root)
{
	thread->words[(MAX_BYTES - 1 - bytes_from_root) / sizeof(uint64_t)] += 1ULL << rand() % 64;
}

/* Returns how many blocks the record leaves out. */
static unsigned capture(const struct thread *thread, uint32_t size)
{
	const struct delta_source source = { now_ns += STEP_NS, TOP, size, thread->tid, epoch };
	sent.head = (struct stack_record){ .record.tid = thread->tid,
					   .time_ns = now_ns,
					   .extent = { { TOP - size }, { size } } };
	memcpy(&sent.words, bytes_of(thread, size), size);
	sent.head.delta = stack_delta_find(&hashes, &source, &sent.words);
	uint32_t n_unsent = stack_record_unsent_bytes(&sent.head);
	memset((uint8_t *)&sent.words + size - n_unsent, 0xff, n_unsent);
	return sent.head.delta.n_unchanged_blocks;
}

static unsigned pass(const struct thread *thread, uint32_t size)
{
	unsigned n_unchanged = capture(thread, size);
	const uint8_t *restored = stack_copies_restore(&copies, &sent.head);
	if (!restored || memcmp(restored, bytes_of(thread, size), size) != 0)
		ck_abort_msg("a stack of %u bytes came back wrong", size);
	return n_unchanged;
}

START_TEST(only_the_blocks_past_the_first_change_are_sent)
{
	static struct thread thread = { .tid = 7 };
	ck_assert_uint_eq(pass(&thread, 6200), 0);
	ck_assert_uint_eq(pass(&thread, 6200), 6);
	change(&thread, 2 * DELTA_BLOCK_BYTES);
	ck_assert_uint_eq(pass(&thread, 6200), 2);
	ck_assert_uint_eq(pass(&thread, 3200), 3);
	ck_assert_uint_eq(pass(&thread, 9000), 3);
	ck_assert_uint_eq(pass(&thread, MAX_BYTES), 0);
	ck_assert_uint_eq(pass(&thread, 9000), 8);
	stack_copies_deinit(&copies);
}
END_TEST

START_TEST(every_stack_comes_back_whole_when_two_threads_share_their_hashes)
{
	static struct thread threads[] = { { .tid = 7 }, { .tid = 7 + N_STACK_HASHES } };
	unsigned n_unchanged = 0;
	for (int i = 0; i < 20000; i++) {
		struct thread *thread = &threads[rand() % 8 == 0];
		struct thread before = *thread;
		change(thread, rand() % MAX_BYTES);
		n_unchanged += pass(thread, (1 + rand() % (MAX_BYTES / 8)) * 8);
		/* A block that changes back must not be taken for one that never changed. */
		if (rand() % 2)
			*thread = before;
		stack_copies_expire(&copies, now_ns);
	}
	ck_assert_uint_gt(n_unchanged, 20000);
	stack_copies_deinit(&copies);
}
END_TEST

START_TEST(the_sequel_of_a_lost_record_is_refused_until_a_new_epoch)
{
	static struct thread thread = { .tid = 7 };
	pass(&thread, 6200);
	change(&thread, 0);
	capture(&thread, 6200);
	for (int i = 0; i < 2; i++) {
		ck_assert_uint_eq(capture(&thread, 6200), 6);
		ck_assert_ptr_null(stack_copies_restore(&copies, &sent.head));
	}
	epoch++;
	ck_assert_uint_eq(pass(&thread, 6200), 0);
	ck_assert_uint_eq(pass(&thread, 6200), 6);
	stack_copies_deinit(&copies);
}
END_TEST

START_TEST(a_copy_is_freed_only_when_no_record_can_build_on_it)
{
	static struct thread thread = { .tid = 7 };
	pass(&thread, 6200);
	stack_copies_expire(&copies, now_ns += DELTA_BASE_LASTS_NS - STEP_NS);
	ck_assert_uint_eq(pass(&thread, 6200), 6);
	stack_copies_expire(&copies, now_ns += 2 * DELTA_BASE_LASTS_NS);
	ck_assert_uint_eq(copies.memory.amount, 0);
	ck_assert_uint_eq(pass(&thread, 6200), 0);
	stack_copies_deinit(&copies);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, only_the_blocks_past_the_first_change_are_sent);
	tcase_add_test(tests, every_stack_comes_back_whole_when_two_threads_share_their_hashes);
	tcase_add_test(tests, the_sequel_of_a_lost_record_is_refused_until_a_new_epoch);
	tcase_add_test(tests, a_copy_is_freed_only_when_no_record_can_build_on_it);
}
