#include "daemon/causes/heap_watch.h"

#include "cli/profile/growth.h"
#include "tests/unit/support/unit.h"

#define MB (UINT64_C(1) << 20)

/* Looks at a heap once a second. */
static unsigned count_censuses(uint64_t (*size_after)(uint64_t seconds), uint64_t seconds,
			       uint64_t cost_ns)
{
	struct heap_watch watch = { 0 };
	const struct values totals = { 0 };
	unsigned count = 0;
	for (uint64_t second = 0; second < seconds; second++) {
		uint64_t now = (1000 + second) * NS_PER_SECOND, size = size_after(second);
		if (!heap_watch_census_is_due(&watch, &totals, size, now))
			continue;
		watch.census_ns = now;
		watch.census_cost_ns = cost_ns;
		watch.census_bytes = size;
		watch.record_bytes = MAX(watch.record_bytes, size);
		count++;
	}
	return count;
}

static uint64_t leak(uint64_t seconds)
{
	return seconds * MB;
}

static uint64_t sawtooth(uint64_t seconds)
{
	return (100 + seconds % 7 * 50) * MB;
}

/* A census of a simple heap usually takes 3 ms. */
START_TEST(a_new_leak_can_be_judged_in_30_seconds_on_a_slow_machine)
{
	ck_assert_uint_ge(count_censuses(leak, 30, 12 * NS_PER_MS), 2 * GROWTH_MIN_CENSUSES - 1);
}

START_TEST(the_dearest_censuses_stay_rare_while_a_heap_fills)
{
	ck_assert_uint_eq(count_censuses(leak, 30, CENSUS_MAX_CPU_NS), 2);
}

/* By their cost alone, there would be one census in 150 s. */
START_TEST(censuses_of_a_changing_heap_stay_cheap_over_a_day)
{
	ck_assert_uint_le(count_censuses(_i ? leak : sawtooth, 86400, CENSUS_MAX_CPU_NS),
			  86400 / 150 + 50);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_new_leak_can_be_judged_in_30_seconds_on_a_slow_machine);
	tcase_add_test(tests, the_dearest_censuses_stay_rare_while_a_heap_fills);
	tcase_add_loop_test(tests, censuses_of_a_changing_heap_stay_cheap_over_a_day, 0, 2);
}
