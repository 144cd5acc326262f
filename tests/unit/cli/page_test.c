/* What the page's writer does to a profile. tests/system/cli has the page in a browser. */
#include "base/clock.h"
#include "cli/format/page_timeline.h"
#include "cli/format/page_zone.h"
#include "cli/format/render.h"
#include "cli/io/json.h"
#include "tests/unit/support/unit.h"

#include <time.h>

#define N_STATES 7
#define N_SECONDS 500

static struct profile *make_profile(void)
{
	struct profile *profile;
	uint64_t seed = 1;
	ck_assert_int_eq(profile_new(&profile, PROFILE_MAX_ITEMS, TIMELINE_FINE), 0);
	for (int i = 0; i < N_STATES; i++) {
		int node = profile_add_marker(profile, i, "</script>");
		ck_assert_int_eq(profile_add_state(profile, (struct profile_state){ .node = node }),
				 i);
	}
	for (int i = 0; i < 20000; i++) {
		uint64_t from_ns = unit_random(&seed) % (N_SECONDS * NS_PER_SECOND);
		ck_assert_int_eq(profile_add_time(profile, unit_random(&seed) % N_STATES,
						  PROFILE_NO_THREAD, from_ns, from_ns + NS_PER_MS),
				 0);
	}
	return profile;
}

START_TEST(a_coarser_timeline_has_each_amount_in_its_place)
{
	static const size_t limits[] = { SIZE_MAX, 10000, 1 };
	_cleanup_(profile_freep) struct profile *profile = make_profile();
	_cleanup_(page_timeline_deinit) struct page_timeline timeline = { 0 };
	ck_assert_int_eq(page_timeline_init(&timeline, profile, limits[_i]), 0);
	uint64_t factor = timeline.bucket_ns / profile->bucket_ns;
	uint64_t n_buckets = profile->facts.duration_ns / timeline.bucket_ns;
	ck_assert_uint_eq(factor == 1, limits[_i] == SIZE_MAX);
	ck_assert_uint_ge(n_buckets, PAGE_MIN_BUCKETS);
	ck_assert(timeline.n_cells <= limits[_i] || n_buckets / 2 < PAGE_MIN_BUCKETS);

	static uint64_t expected[N_STATES][PROFILE_MAX_FINE_BUCKETS],
		found[N_STATES][PROFILE_MAX_FINE_BUCKETS];
	memset(expected, 0, sizeof(expected));
	memset(found, 0, sizeof(found));
	for (size_t i = 0; i < profile->cells.count; i++) {
		const struct profile_weight *cell = &profile->cells.items[i];
		expected[cell->state][cell->bucket / factor] += cell->amount;
	}
	for (size_t i = 0; i < timeline.n_cells; i++) {
		const struct page_cell *cell = &timeline.cells[i];
		found[timeline.series[cell->series].state][cell->bucket] = cell->amount;
	}
	ck_assert(!memcmp(found, expected, sizeof(found)));
}

START_TEST(a_zone_has_an_entry_for_each_change_of_the_clocks)
{
	const uint64_t spring = 1774746000; /* 2026-03-29 01:00 UTC */
	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
	tzset();
	json_auto_t *zones = page_zone_describe(spring - 200000, spring + 200000);
	ck_assert_uint_eq(json_array_size(zones), 2);
	ck_assert_str_eq(field_text(json_array_get(zones, 0), "name"), "CET");
	ck_assert_str_eq(field_text(json_array_get(zones, 1), "name"), "CEST");
	ck_assert_uint_eq(field_count(json_array_get(zones, 1), "from_time"), spring);
	ck_assert_uint_eq(field_count(json_array_get(zones, 1), "offset"), 7200);
}

static size_t count_in(struct buffer *page, const char *text)
{
	size_t count = 0;
	for (const char *at = buffer_string(page); (at = strstr(at, text)); at++)
		count++;
	return count;
}

START_TEST(an_incident_has_only_the_profiles_that_were_kept_and_no_name_ends_a_script)
{
	_cleanup_(profile_freep) struct profile *profile = make_profile();
	_cleanup_(buffer_deinit) struct buffer page = { 0 };
	json_auto_t *explanation =
		json_pack("{s[{ss}] s[{}{}{}]}", "findings", "summary", "</script>", "processes");
	ck_assert_int_eq(format_incident(&page, explanation,
					 (const struct profile *const[]){ profile, NULL, profile }),
			 0);
	ck_assert_uint_eq(count_in(&page, "<script id=\"data"), 2);
	ck_assert_uint_eq(count_in(&page, "<script id=\"data2\""), 1);
	ck_assert_uint_eq(count_in(&page, "</script>"), count_in(&page, "<script"));
}

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_coarser_timeline_has_each_amount_in_its_place, 0, 3);
	tcase_add_test(tests, a_zone_has_an_entry_for_each_change_of_the_clocks);
	tcase_add_test(tests,
		       an_incident_has_only_the_profiles_that_were_kept_and_no_name_ends_a_script);
}
