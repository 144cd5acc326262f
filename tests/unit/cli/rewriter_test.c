/* The rewriter's arithmetic. The system tests hold it to a real browser. */
#include "base/clock.h"
#include "base/log.h"
#include "cli/browser/rewriter.h"
#include "cli/format/render.h"
#include "cli/profile/loader.h"
#include "tests/unit/support/browser_fixture.h"
#include "tests/unit/support/unit.h"

#define HOT 0x1000
#define WARM 0x2000

struct rig {
	struct browser_stream samples;
	struct buffer trace, folded, notices;
	struct rewriter *rewriter;
	struct loader_summary summary;
	struct problem problem;
};

static void rig_init(struct rig *rig)
{
	*rig = (struct rig){ 0 };
	log_set_level(LOG_ERR);
	browser_stream_init(&rig->samples);
	browser_stream_load(&rig->samples, HOT, "Hot");
	ck_assert_int_eq(rewriter_new(&rig->rewriter, &rig->trace, "http://localhost"), 0);
}

static void rig_deinit(struct rig *rig)
{
	rewriter_free(rig->rewriter);
	browser_stream_deinit(&rig->samples);
	buffer_deinit(&rig->trace);
	buffer_deinit(&rig->folded);
	buffer_deinit(&rig->notices);
}

static void sample_at_ms(struct rig *rig, uint64_t ms, uint64_t address)
{
	browser_stream_sample(&rig->samples, ms * NS_PER_MS, 1, address);
}

/* The stream has no end, as when a tab is closed. */
static int feed(struct rig *rig)
{
	nettrace_writer_flush(rig->samples.writer);
	return rewriter_feed_samples(rig->rewriter, rig->samples.bytes.bytes,
				     rig->samples.bytes.size, &rig->problem);
}

/* Returns the folded stacks of running time. */
static const char *finish(struct rig *rig, uint64_t length_ms)
{
	_cleanup_(loader_freep) struct loader *loader = NULL;
	_cleanup_(profile_freep) struct profile *profile = NULL;
	ck_assert_int_eq(feed(rig), 0);
	ck_assert(rewriter_finish(rig->rewriter, length_ms * NS_PER_MS, NULL));
	ck_assert_int_eq(loader_new(&loader, &(struct loader_options){ .max_items = 100 }), 0);
	ck_assert_int_eq(loader_feed(loader, rig->trace.bytes, rig->trace.size, &rig->problem), 0);
	ck_assert_int_eq(loader_make_profile(loader, &(struct view){ 0 }, &profile, &rig->problem),
			 0);
	ck_assert_int_eq(format_folded(&rig->folded, profile, MODE_CPU), 0);
	buffer_puts(&rig->notices, profile->texts[PROFILE_NOTICES]);
	rig->summary = *loader_summary(loader);
	ck_assert(rig->summary.ended);
	return buffer_string(&rig->folded);
}

static bool has_notice(struct rig *rig, const char *text)
{
	return strstr(buffer_string(&rig->notices), text);
}

START_TEST(a_sample_before_a_long_gap_lasts_as_long_as_the_one_before_it)
{
	_cleanup_(rig_deinit) struct rig rig;
	rig_init(&rig);
	const uint64_t times_ms[] = { 100, 115, 118, 500, 508 };
	for (size_t i = 0; i < ARRAY_SIZE(times_ms); i++)
		sample_at_ms(&rig, times_ms[i], HOT);
	/* 15, 3 and again 3; then 8, and one interval. */
	ck_assert_str_eq(finish(&rig, 1000), "?!Game.Work.Hot() 34000\n");
	ck_assert(has_notice(&rig, "97% of the trace is idle or unseen"));
	ck_assert(!has_notice(&rig, "ran away"));
	ck_assert_uint_eq(rig.summary.duration_ns, NS_PER_SECOND);
}

START_TEST(a_runaway_sampler_is_thinned_and_told_of)
{
	_cleanup_(rig_deinit) struct rig rig;
	rig_init(&rig);
	for (uint64_t us = 1000; us <= 201000; us += 10)
		browser_stream_sample(&rig.samples, us * 1000, 1, HOT);
	ck_assert_str_eq(finish(&rig, 0), "?!Game.Work.Hot() 200000\n");
	ck_assert_uint_lt(rig.summary.n_samples, 170);
	ck_assert(has_notice(&rig, "ran away for 200 ms"));
}

START_TEST(lost_samples_are_not_taken_for_idleness)
{
	_cleanup_(rig_deinit) struct rig rig;
	rig_init(&rig);
	sample_at_ms(&rig, 100, HOT);
	nettrace_writer_add_loss(rig.samples.writer, 40);
	sample_at_ms(&rig, 300, HOT);
	finish(&rig, 0);
	ck_assert(rig.summary.has_lost_time);
	ck_assert_uint_eq(rig.summary.n_lost_events, 40);
}

START_TEST(rundowns_add_up_until_one_is_whole)
{
	_cleanup_(rig_deinit) struct rig rig;
	rig_init(&rig);
	for (int is_whole = 0; is_whole <= 1; is_whole++) {
		_cleanup_(browser_stream_deinit) struct browser_stream names;
		browser_stream_init(&names);
		nettrace_writer_add_loss(names.writer, is_whole ? 4 : 5);
		browser_stream_load(&names, is_whole ? HOT : WARM, is_whole ? "Hot" : "Warm");
		nettrace_writer_finish(names.writer);
		ck_assert_int_eq(rewriter_feed_names(rig.rewriter, names.bytes.bytes,
						     names.bytes.size, &rig.problem),
				 1);
		ck_assert_int_eq(rewriter_has_all_names(rig.rewriter), is_whole);
	}
	sample_at_ms(&rig, 5, WARM);
	ck_assert_str_eq(finish(&rig, 10), "?!Game.Work.Warm() 5000\n");
}

START_TEST(a_method_without_a_name_is_counted)
{
	_cleanup_(rig_deinit) struct rig rig;
	rig_init(&rig);
	sample_at_ms(&rig, 5, HOT);
	sample_at_ms(&rig, 10, WARM);
	ck_assert_ptr_nonnull(strstr(finish(&rig, 15), "[unknown] 5000\n"));
	ck_assert(has_notice(&rig, "1 of 2 samples have a method that the app did not name"));
}

START_TEST(a_second_thread_is_refused)
{
	_cleanup_(rig_deinit) struct rig rig;
	rig_init(&rig);
	sample_at_ms(&rig, 5, HOT);
	browser_stream_sample(&rig.samples, 10 * NS_PER_MS, 2, HOT);
	ck_assert_int_eq(feed(&rig), -EOPNOTSUPP);
	ck_assert_ptr_nonnull(strstr(rig.problem.text, "several threads"));
}

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_sample_before_a_long_gap_lasts_as_long_as_the_one_before_it);
	tcase_add_test(tests, a_runaway_sampler_is_thinned_and_told_of);
	tcase_add_test(tests, lost_samples_are_not_taken_for_idleness);
	tcase_add_test(tests, rundowns_add_up_until_one_is_whole);
	tcase_add_test(tests, a_method_without_a_name_is_counted);
	tcase_add_test(tests, a_second_thread_is_refused);
}
