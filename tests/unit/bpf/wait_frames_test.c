#include "base/cleanup.h"
#include "bpf/wait_frames.h"
#include "tests/unit/support/unit.h"

#define TEXT 0xffffffff81000000

/* The first frame lies below the words, and the last one beyond the system call's random gap. */
static const __u64 sleeping[] = { TEXT + 1, TEXT + 2, TEXT + 3, TEXT + 4, TEXT + 5, TEXT + 6 };
static const __u64 reading[] = { TEXT + 1, TEXT + 2, TEXT + 3, TEXT + 9, TEXT + 5, TEXT + 6 };
static const unsigned places[] = { 0, 3, 11, 20, 24, 30 };

static void start_wait(struct wait_frames *waits, const __u64 *frames, unsigned gap)
{
	const size_t last = ARRAY_SIZE(places) - 1;
	memset(waits->words, 0, sizeof(waits->words));
	for (size_t i = 1; i <= last; i++)
		waits->words[places[i] + (i == last ? gap : 0)] = frames[i];
	waits->n_words = places[last] + gap + 1;
	waits->candidate.n_frames = last + 1;
	memcpy(waits->candidate.frames, frames, sizeof(sleeping));
}

START_TEST(a_wait_is_known_again_whatever_the_gap_and_the_variables)
{
	struct wait_frames waits = { 0 };
	start_wait(&waits, sleeping, 0);
	ck_assert(!wait_frames_match(&waits, 0));
	ck_assert(wait_frames_learn(&waits));
	start_wait(&waits, sleeping, 100);
	waits.words[5] = TEXT + 9;
	ck_assert(wait_frames_match(&waits, 0));
	ck_assert_mem_eq(waits.known[0].frames, sleeping, sizeof(sleeping));
}
END_TEST

START_TEST(waits_that_differ_in_one_frame_are_told_apart)
{
	struct wait_frames waits = { 0 };
	start_wait(&waits, sleeping, 0);
	ck_assert(wait_frames_learn(&waits));
	start_wait(&waits, reading, 0);
	ck_assert(!wait_frames_match(&waits, 0));
	ck_assert(wait_frames_learn(&waits) && wait_frames_match(&waits, 1));
}
END_TEST

START_TEST(waits_that_differ_only_in_their_way_into_the_kernel_are_told_apart)
{
	struct wait_frames waits = { 0 };
	start_wait(&waits, sleeping, 0);
	ck_assert(wait_frames_learn(&waits));
	waits.words[waits.n_words - 1] = TEXT + 9;
	ck_assert(!wait_frames_match(&waits, 0));
	ck_assert(!wait_frames_learn(&waits));
}
END_TEST

START_TEST(words_that_a_deeper_wait_left_behind_do_not_count)
{
	struct wait_frames waits = { 0 };
	start_wait(&waits, sleeping, 0);
	ck_assert(wait_frames_learn(&waits));
	waits.n_words = places[4];
	ck_assert(!wait_frames_match(&waits, 0));
}
END_TEST

START_TEST(a_stack_is_not_learnt_if_a_return_address_is_there_twice_or_not_at_all)
{
	struct wait_frames waits = { 0 };
	for (unsigned place = 0; place < places[5]; place++) {
		start_wait(&waits, sleeping, 0);
		waits.words[place] = waits.words[place] ? 0 : sleeping[3];
		ck_assert_msg(!wait_frames_learn(&waits), "word %u", place);
	}
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_wait_is_known_again_whatever_the_gap_and_the_variables);
	tcase_add_test(tests, waits_that_differ_in_one_frame_are_told_apart);
	tcase_add_test(tests, waits_that_differ_only_in_their_way_into_the_kernel_are_told_apart);
	tcase_add_test(tests, words_that_a_deeper_wait_left_behind_do_not_count);
	tcase_add_test(tests,
		       a_stack_is_not_learnt_if_a_return_address_is_there_twice_or_not_at_all);
}
