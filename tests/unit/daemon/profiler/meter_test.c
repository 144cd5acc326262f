#include "daemon/profiler/meter.h"
#include "tests/unit/support/unit.h"

static struct meter meter;
static struct values sum;
static struct event events[8];
static size_t n_events;

static void keep(void *userdata, const struct event *event)
{
	ck_assert_uint_lt(n_events, ARRAY_SIZE(events));
	events[n_events++] = *event;
}

static void read_and_close(uint64_t second, enum metric metric, uint64_t value)
{
	struct values reading = { 0 };
	values_set(&reading, metric, value);
	meter_add(&meter, &reading, second * NS_PER_SECOND, &sum);
	meter_close(&meter, false, &(struct event_sink){ .add = keep });
}

START_TEST(a_counter_that_dips_is_not_counted_twice)
{
	static const uint64_t readings[] = { 1000, 1500, 1400, 1600 };
	for (size_t i = 0; i < ARRAY_SIZE(readings); i++)
		read_and_close(10 + i, METRIC_SMALL_BYTES, readings[i]);
	ck_assert_uint_eq(sum.at[METRIC_SMALL_BYTES], 600);
	ck_assert_uint_eq(n_events, 3);
	ck_assert_uint_eq(events[2].values.at[METRIC_SMALL_BYTES], 100);
}

START_TEST(a_long_pause_starts_before_the_reading_that_found_it)
{
	read_and_close(10, METRIC_GC_PAUSE_NS, 0);
	read_and_close(11, METRIC_GC_PAUSE_NS, 6 * NS_PER_SECOND);
	ck_assert_uint_eq(events[1].from_ns, 5 * NS_PER_SECOND);
	ck_assert_uint_eq(events[1].values.at[METRIC_GC_PAUSE_NS], 6 * NS_PER_SECOND);
	ck_assert_uint_eq(events[2].values.at[METRIC_GC_PAUSE_NS], 0);
}

START_TEST(idle_time_is_in_no_event_and_a_steady_level_is_seldom_restated)
{
	read_and_close(10, METRIC_HEAP_BYTES, 1000);
	read_and_close(11, METRIC_HEAP_BYTES, 1005);
	ck_assert_uint_eq(n_events, 1);
	meter_note_idle(&meter, 19 * NS_PER_SECOND);
	read_and_close(20, METRIC_HEAP_BYTES, 2000);
	ck_assert(n_events == 2 && events[1].from_ns == 19 * NS_PER_SECOND);
}

static void reset(void)
{
	meter = (struct meter){ 0 };
	sum = (struct values){ 0 };
	n_events = 0;
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, reset, NULL);
	tcase_add_test(tests, a_counter_that_dips_is_not_counted_twice);
	tcase_add_test(tests, a_long_pause_starts_before_the_reading_that_found_it);
	tcase_add_test(tests, idle_time_is_in_no_event_and_a_steady_level_is_seldom_restated);
}
