#include "base/clock.h"
#include "daemon/profiler/pace.h"
#include "tests/unit/support/unit.h"

static struct pipeline_totals totals;
static struct pipeline pipeline = { .totals = &totals, .cycle_ns = 1000 * NS_PER_SECOND };

static unsigned pace_ms(void)
{
	return (unsigned)(pace_of(&pipeline) / NS_PER_MS);
}

START_TEST(the_most_pressing_need_sets_the_pace)
{
	ck_assert_uint_eq(pace_ms(), 500);
	pipeline.new_code_ns = pipeline.cycle_ns - NS_PER_SECOND;
	ck_assert_uint_eq(pace_ms(), 200);
	pipeline.causes.wants_looks = true;
	ck_assert(pace_ms() >= 110 && pace_ms() < 140);
	pipeline.publisher.demand.foreground = true;
	ck_assert_uint_eq(pace_ms(), 80);
	pipeline.runs_freeable_code = true;
	ck_assert_uint_eq(pace_ms(), 25);
}
END_TEST

START_TEST(no_cycle_comes_before_the_next_look_may)
{
	struct causes *causes = &pipeline.causes;
	causes->wants_looks = true;
	causes->next_look_ns = pipeline.cycle_ns - 50 * NS_PER_MS;
	causes->looked_ns = causes->next_look_ns - 300 * NS_PER_MS;
	ck_assert(pace_ms() > 300 && pace_ms() < 400);
	/* A cycle that came too early for its look is followed by one that does not. */
	causes->next_look_ns = pipeline.cycle_ns + 150 * NS_PER_MS;
	ck_assert(pace_ms() > 150 && pace_ms() < 250);
}
END_TEST

START_TEST(many_servers_share_the_looks_but_each_keeps_over_two_a_second)
{
	pipeline.causes.wants_looks = true;
	totals.looked_at_per_cpu = 4;
	ck_assert(pace_ms() >= 110 && pace_ms() < 140);
	totals.looked_at_per_cpu = 8;
	ck_assert(pace_ms() >= 200 && pace_ms() < 230);
	totals.looked_at_per_cpu = 500;
	ck_assert(pace_ms() > 300 && pace_ms() < 400);
	pipeline.publisher.demand.foreground = true;
	ck_assert_uint_eq(pace_ms(), 80);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, many_servers_share_the_looks_but_each_keeps_over_two_a_second);
	tcase_add_test(tests, the_most_pressing_need_sets_the_pace);
	tcase_add_test(tests, no_cycle_comes_before_the_next_look_may);
}
