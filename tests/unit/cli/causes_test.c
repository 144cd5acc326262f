/* The estimators behind the modes of causes, on made-up samples. */
#include "cli/profile/estimate.h"
#include "cli/profile/growth.h"
#include "cli/profile/lock_waits.h"
#include "tests/unit/support/unit.h"

#define MB (UINT64_C(1) << 20)
#define N_CENSUSES 30

static struct profile *profile;

static void set_up(void)
{
	ck_assert_int_eq(profile_new(&profile, PROFILE_MAX_ITEMS, false), 0);
}

static void tear_down(void)
{
	profile_free(profile);
}

static int state_named(const char *name, enum mode mode)
{
	int node = profile_add_marker(profile, PROFILE_ROOT, name);
	return profile_add_state(profile, (struct profile_state){ .node = node, .mode = mode });
}

static uint64_t amount_of(const char *name, enum mode mode)
{
	uint64_t sum = 0;
	for (size_t i = 0; i < profile->tallies.count; i++) {
		const struct profile_weight *tally = &profile->tallies.items[i];
		const struct profile_state *state = &profile->states[tally->state];
		if (state->mode == mode &&
		    !strcmp(profile->frames[profile->nodes[state->node].frame].name, name))
			sum += tally->amount;
	}
	return sum;
}

START_TEST(samples_share_the_exact_total_unless_they_explain_too_little_of_it)
{
	static const struct {
		uint64_t total, first, second, unsampled;
	} cases[] = { { 800, 600, 200, 0 }, { 200, 150, 50, 0 }, { 10000, 900, 300, 8800 } };
	_cleanup_(estimate_deinit) struct estimate estimate = { .mode = MODE_ALLOCATIONS };
	for (int i = 0; i < 2; i++) {
		const struct estimated_sample sample = { state_named(i ? "b" : "a", estimate.mode),
							 .weight = i ? 100 : 300 };
		ck_assert_int_eq(estimate_add_sample(&estimate, profile, &sample), 0);
	}
	ck_assert_int_eq(estimate_add_total(&estimate, profile, cases[_i].total, 0, 1000), 0);
	ck_assert_int_eq(estimate_finish(&estimate, profile), 0);
	ck_assert_uint_eq(amount_of("a", estimate.mode), cases[_i].first);
	ck_assert_uint_eq(amount_of("b", estimate.mode), cases[_i].second);
	ck_assert_uint_eq(amount_of(ESTIMATE_UNSAMPLED, estimate.mode), cases[_i].unsampled);
}

START_TEST(only_in_a_storm_do_few_samples_of_throws_stand_for_all)
{
	_cleanup_(estimate_deinit) struct estimate estimate = { .mode = MODE_EXCEPTIONS };
	const struct estimated_sample sample = { state_named("a", estimate.mode),
						 .weight = 100000 };
	uint64_t seconds = _i ? 1 : 20;
	ck_assert_int_eq(estimate_add_sample(&estimate, profile, &sample), 0);
	ck_assert_int_eq(estimate_add_total(&estimate, profile, 600000, 0, seconds * NS_PER_SECOND),
			 0);
	ck_assert_int_eq(estimate_finish(&estimate, profile), 0);
	ck_assert_uint_eq(amount_of(ESTIMATE_UNSAMPLED, estimate.mode), _i ? 0 : 300000);
}

START_TEST(a_burst_of_samples_counts_as_few)
{
	_cleanup_(estimate_deinit) struct estimate estimate = { .mode = MODE_ALLOCATIONS };
	struct estimated_sample sample = { state_named("a", estimate.mode), .weight = 1 };
	for (uint64_t i = 0; i < 100; i++) {
		sample.time_ns = i / 50 * NS_PER_SECOND + i * NS_PER_US;
		ck_assert_int_eq(estimate_add_sample(&estimate, profile, &sample), 0);
	}
	ck_assert_uint_eq(profile->facts.n_samples[MODE_ALLOCATIONS], 8);
}

/* A full collection comes before every fifth census. */
START_TEST(only_what_keeps_growing_is_growth)
{
	static const char *const names[] = { "leak", "garbage", "cache", "steady" };
	_cleanup_(growth_deinit) struct growth growth = { 0 };
	for (uint64_t i = 0; i < N_CENSUSES; i++) {
		const uint64_t sizes[] = { 10 + 2 * i, 20 + 100 * (i % 5), MIN(20 * i, 100), 300 };
		struct values values = { 0 };
		values_set(&values, CENSUS_BYTES, 500 * MB);
		values_set(&values, CENSUS_SAMPLES, 1000);
		values_set(&values, CENSUS_FULL_COLLECTIONS, i / 5);
		ck_assert_int_eq(growth_add_census(&growth, i * NS_PER_SECOND, &values), 0);
		for (size_t k = 0; k < ARRAY_SIZE(names); k++) {
			values_set(&values, CENSUS_BYTES, sizes[k] * MB);
			ck_assert_int_eq(growth_add_type(&growth,
							 state_named(names[k], MODE_GROWTH),
							 &values),
					 0);
		}
	}
	ck_assert_int_eq(growth_finish(&growth, profile), 0);
	ck_assert_uint_eq(amount_of("leak", MODE_GROWTH), 2 * N_CENSUSES * MB);
	ck_assert_uint_eq(profile_mode_total(profile, MODE_GROWTH), 2 * N_CENSUSES * MB);
	ck_assert(!profile->facts.is_growth_untested);
}

/* The censuses happen to catch a sawtooth a little later each time, so they never see it fall. */
START_TEST(garbage_that_only_the_whole_heaps_falls_reveal_is_no_growth)
{
	_cleanup_(growth_deinit) struct growth growth = { 0 };
	for (uint64_t i = 0; i < 9; i++) {
		struct values values = { 0 };
		values_set(&values, CENSUS_BYTES, (105 + 7 * i) * MB);
		values_set(&values, CENSUS_SAMPLES, 512);
		values_set(&values, CENSUS_FULL_COLLECTIONS, 8 * i);
		values_set(&values, CENSUS_FALL_BYTES, _i ? 60 * MB : 0);
		ck_assert_int_eq(growth_add_census(&growth, i * NS_PER_SECOND, &values), 0);
		ck_assert_int_eq(growth_add_type(&growth, state_named("a", MODE_GROWTH), &values),
				 0);
	}
	ck_assert_int_eq(growth_finish(&growth, profile), 0);
	ck_assert_int_eq(amount_of("a", MODE_GROWTH) == 0, _i);
}

/* Measured: the server collector, with 800 MB that is always alive and that takes 4 s to fill. */
START_TEST(a_heap_that_fills_and_then_swells_with_garbage_is_no_growth)
{
	static const struct {
		uint64_t megabytes, n_full_collections, fall_megabytes;
	} censuses[] = { { 111, 2, 0 },	 { 333, 4, 0 },	    { 735, 4, 0 },
			 { 1268, 4, 0 }, { 1254, 6, 468 },  { 1916, 6, 0 },
			 { 2447, 6, 0 }, { 1938, 8, 1257 }, { 1612, 9, 726 } };
	_cleanup_(growth_deinit) struct growth growth = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(censuses); i++) {
		struct values values = { 0 };
		values_set(&values, CENSUS_BYTES, censuses[i].megabytes * MB);
		values_set(&values, CENSUS_SAMPLES, 512);
		values_set(&values, CENSUS_FULL_COLLECTIONS, censuses[i].n_full_collections);
		values_set(&values, CENSUS_FALL_BYTES, censuses[i].fall_megabytes * MB);
		ck_assert_int_eq(growth_add_census(&growth, i * NS_PER_SECOND, &values), 0);
		ck_assert_int_eq(growth_add_type(&growth, state_named("a", MODE_GROWTH), &values),
				 0);
	}
	ck_assert_int_eq(growth_finish(&growth, profile), 0);
	ck_assert_uint_eq(amount_of("a", MODE_GROWTH), 0);
}

START_TEST(growth_with_a_fall_and_no_full_collection_is_untested)
{
	_cleanup_(growth_deinit) struct growth growth = { 0 };
	for (uint64_t i = 0; i < N_CENSUSES; i++) {
		struct values values = { 0 };
		values_set(&values, CENSUS_BYTES, (5 * i + 30 * (i % 2)) * MB);
		values_set(&values, CENSUS_SAMPLES, 512);
		ck_assert_int_eq(growth_add_census(&growth, i * NS_PER_SECOND, &values), 0);
		ck_assert_int_eq(growth_add_type(&growth, state_named("a", MODE_GROWTH), &values),
				 0);
	}
	ck_assert_int_eq(growth_finish(&growth, profile), 0);
	ck_assert(amount_of("a", MODE_GROWTH) > 100 * MB && profile->facts.is_growth_untested);
}

START_TEST(a_rising_heap_with_too_few_censuses_is_not_passed_over)
{
	static const struct {
		uint64_t megabytes[GROWTH_MIN_CENSUSES + 1];
		bool is_too_short;
	} cases[] = { { { 10, 20, 30, 40, 50 }, true },
		      { { 10, 20, 30, 40, 50, 60 }, false },
		      { { 10, 40, 20, 50 }, false },
		      { { 10, 11 }, false },
		      { { 0 }, false } };
	_cleanup_(growth_deinit) struct growth growth = { 0 };
	for (uint64_t i = 0; cases[_i].megabytes[i]; i++) {
		struct values values = { 0 };
		values_set(&values, CENSUS_BYTES, cases[_i].megabytes[i] * MB);
		ck_assert_int_eq(growth_add_census(&growth, i * NS_PER_SECOND, &values), 0);
	}
	ck_assert_int_eq(growth_finish(&growth, profile), 0);
	ck_assert_int_eq(profile->facts.is_too_short_for_growth, cases[_i].is_too_short);
}

static void update(struct lock_waits *waits, uint64_t time_ms, const char *name, uint64_t awaited,
		   uint64_t held)
{
	const struct lock_user user = { (uint64_t)name[0], state_named(name, MODE_NONE),
					.labels = { awaited, { held } } };
	ck_assert_int_eq(lock_waits_update(waits, &user, time_ms * NS_PER_MS), 0);
}

START_TEST(a_wait_goes_to_what_the_holder_did_just_then)
{
	_cleanup_(lock_waits_deinit) struct lock_waits waits = { .profile = profile };
	update(&waits, 0, "decoy", 0, 2);
	update(&waits, 0, "a", 1, 0);
	update(&waits, 10, "holder loads", 0, 1);
	update(&waits, 20, "b", 1, 0);
	update(&waits, 30, "holder parses", 0, 1);
	ck_assert_int_eq(lock_waits_advance(&waits, 35 * NS_PER_MS), 0);
	ck_assert_uint_eq(amount_of("a", MODE_LOCKS), 35 * NS_PER_MS);
	ck_assert_uint_eq(amount_of(HOLDER_UNKNOWN, MODE_HOLDERS), 10 * NS_PER_MS);
	ck_assert_uint_eq(amount_of("holder loads", MODE_HOLDERS), 30 * NS_PER_MS);
	ck_assert_uint_eq(amount_of("holder parses", MODE_HOLDERS), 10 * NS_PER_MS);
	ck_assert_uint_eq(amount_of("decoy", MODE_HOLDERS), 0);
}

START_TEST(a_circle_is_a_deadlock_only_if_it_lasts)
{
	_cleanup_(lock_waits_deinit) struct lock_waits waits = { .profile = profile };
	const uint64_t length_ms = _i ? 5000 : 50;
	update(&waits, 0, "a", 1, 2);
	update(&waits, 0, "b", 2, 1);
	update(&waits, 0, "onlooker", 1, 0);
	update(&waits, length_ms, "a", 0, 0);
	ck_assert_int_eq(lock_waits_advance(&waits, 20 * NS_PER_SECOND), 0);
	ck_assert_uint_eq(profile_mode_total(profile, MODE_DEADLOCKS),
			  _i ? 2 * length_ms * NS_PER_MS : 0);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_loop_test(
		tests, samples_share_the_exact_total_unless_they_explain_too_little_of_it, 0, 3);
	tcase_add_loop_test(tests, only_in_a_storm_do_few_samples_of_throws_stand_for_all, 0, 2);
	tcase_add_test(tests, a_burst_of_samples_counts_as_few);
	tcase_add_test(tests, only_what_keeps_growing_is_growth);
	tcase_add_test(tests, a_heap_that_fills_and_then_swells_with_garbage_is_no_growth);
	tcase_add_loop_test(tests, garbage_that_only_the_whole_heaps_falls_reveal_is_no_growth, 0,
			    2);
	tcase_add_test(tests, growth_with_a_fall_and_no_full_collection_is_untested);
	tcase_add_loop_test(tests, a_rising_heap_with_too_few_censuses_is_not_passed_over, 0, 5);
	tcase_add_test(tests, a_wait_goes_to_what_the_holder_did_just_then);
	tcase_add_loop_test(tests, a_circle_is_a_deadlock_only_if_it_lasts, 0, 2);
}
