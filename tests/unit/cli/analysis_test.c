/* Findings and comparisons over made-up hours, which no system test can wait for. */
#include "cli/analysis/chart.h"
#include "cli/analysis/comparison.h"
#include "cli/analysis/explanation.h"
#include "cli/io/json.h"
#include "cli/profile/slice.h"
#include "tests/unit/support/unit.h"

#define HOUR 3600

static struct profile *profile, *other;
static json_t *result;

static void start(void)
{
	ck_assert_int_eq(profile_new(&profile, PROFILE_MAX_ITEMS, TIMELINE_FINE), 0);
	profile->facts.interval_ns = 10 * NS_PER_MS;
	profile->facts.n_cpus = 8;
	profile->facts.source = (struct profile_source){ "Shop", .pid = 7 };
	profile->causes = json_pack("{sn}", "exit");
}

static void finish(void)
{
	json_decref(TAKE_PTR(result));
	profile_freep(&profile);
	profile_freep(&other);
}

/* So many threads are in the method's line 1 in these seconds. */
static void add(const char *method, struct profile_state state, double threads, unsigned from,
		unsigned until)
{
	int frame = profile_add_frame(profile,
				      &(struct profile_frame){ method, "Shop", "Shop.cs", 1,
							       FRAME_MANAGED, .is_own = true });
	state.node = profile_add_node(profile, PROFILE_ROOT, frame);
	uint64_t from_ns = from * NS_PER_SECOND, until_ns = until * NS_PER_SECOND;
	ck_assert_int_eq(profile_add_amount(profile, profile_add_state(profile, state),
					    PROFILE_NO_THREAD, from_ns, until_ns,
					    (uint64_t)(threads * (double)(until_ns - from_ns))),
			 0);
	profile->facts.duration_ns = MAX(profile->facts.duration_ns, until_ns);
}

static void run(const char *method, double cpus, unsigned from, unsigned until)
{
	add(method, (struct profile_state){ .activity = ACTIVITY_RUNNING }, cpus, from, until);
}

static void set_metric(enum metric metric, double value, unsigned from, unsigned until)
{
	struct values values = { 0 };
	values_set(&values, metric, (uint64_t)value);
	metrics_add_span(&profile->facts.metrics, &values, from * NS_PER_SECOND,
			 until * NS_PER_SECOND);
}

static const json_t *explain(size_t n_findings)
{
	_cleanup_(explanation_deinit) struct explanation explanation = { 0 };
	struct verdict verdict;
	ck_assert_int_eq(verdict_make(&verdict, profile, &(struct evidence){ .file = "-it's" }), 0);
	ck_assert_int_eq(explanation_add(&explanation, &verdict), 0);
	ck_assert_int_eq(explanation_finish(&explanation), 0);
	result = json_incref(explanation.json);
	ck_assert_uint_eq(json_array_size(field(result, "findings")), n_findings);
	return json_array_get(field(result, "findings"), 0);
}

START_TEST(a_process_that_is_always_busy_has_no_finding)
{
	run("Shop.Serve", 6, 0, HOUR);
	explain(0);
}

START_TEST(a_spike_is_blamed_on_what_gained_and_not_on_what_is_largest)
{
	run("Shop.Serve", 1, 0, HOUR);
	run("Shop.Search", 0.7, 1800, 1830);
	run("Shop.Sort", 0.5, 1800, 1830);
	const json_t *finding = explain(1);
	ck_assert_str_eq(field_text(finding, "kind"), "cpu");
	ck_assert_str_eq(field_text(finding, "method"), "Shop.Search");
	ck_assert_double_eq_tol(field_number(finding, "from_time"), 1800, 16);
	ck_assert_double_eq_tol(field_number(finding, "until_time"), 1830, 16);
	ck_assert(json_is_false(field(finding, "line_inferred")));
	ck_assert_ptr_nonnull(strstr(field_text(finding, "command"), " report './-it'\\''s' "));
}

START_TEST(a_symptom_is_left_out_only_while_its_cause_lasts)
{
	run("Shop.Serve", 0.1, 0, HOUR);
	run("Shop.Export", 1, 600, 700);
	add("Shop.Export", (struct profile_state){ .mode = MODE_ALLOCATIONS }, 1, 600, 700);
	set_metric(METRIC_GC_PAUSE_NS, 50.0 * NS_PER_SECOND, 600, 700);
	run("Shop.Search", 1, 2000, 2030);
	ck_assert_str_eq(field_text(explain(2), "kind"), "gc");
	ck_assert_str_eq(field_text(json_array_get(field(result, "findings"), 1), "method"),
			 "Shop.Search");
}

START_TEST(trouble_that_returns_is_one_finding)
{
	run("Shop.Serve", 0.1, 0, HOUR);
	for (unsigned i = 1; i <= 5; i++)
		run("Shop.Search", 1, 600 * i, 600 * i + 20 * i);
	const json_t *finding = explain(1);
	ck_assert_double_eq_tol(field_number(finding, "from_time"), 3000, 16);
	ck_assert_ptr_nonnull(strstr(field_text(finding, "summary"), "worst of 5"));
}

START_TEST(an_earlier_and_larger_spike_is_no_part_of_what_is_usual)
{
	run("Shop.Serve", 0.1, 0, HOUR);
	run("Shop.Import", 4, 600, 1800);
	run("Shop.Search", 1, 3000, 3060);
	explain(2);
	ck_assert_str_eq(field_text(json_array_get(field(result, "findings"), 1), "method"),
			 "Shop.Search");
}

/* A thread waits for a lock at one tick in twenty, which passes for a whole step if those are
 * short. */
START_TEST(sparse_samples_make_no_finding_by_chance)
{
	unsigned short random[3] = { 1, 2, 3 };
	profile->facts.interval_ns = 2 * NS_PER_SECOND;
	run("Shop.Serve", 0.5, 0, 2 * HOUR);
	for (unsigned second = 0; second < 2 * HOUR; second += 2)
		if (erand48(random) < 0.05)
			add("Shop.Add", (struct profile_state){ .mode = MODE_LOCKS }, 1, second,
			    second + 2);
	explain(0);
}

START_TEST(no_method_is_blamed_for_a_small_part)
{
	run("Shop.Serve", 0.1, 0, HOUR);
	for (char name[] = "A"; *name <= 'J'; ++*name)
		run(name, 0.2, 600, 700);
	ck_assert(!json_is_string(field(explain(1), "method")));
}

/* One CPU is in the callee for ten seconds, below this line of Shop.Pack. Line 0 is no line. */
static void call(uint32_t line, const char *callee, unsigned from)
{
	const struct profile_frame frames[] = {
		{ "Shop.Pack", "Shop", line ? "Shop.cs" : "", line, FRAME_MANAGED, .is_own = true },
		{ callee, "Zip", "", 0, FRAME_MANAGED, .is_own = false },
	};
	struct profile_state state = { .node = PROFILE_ROOT, .activity = ACTIVITY_RUNNING };
	for (size_t i = 0; i < ARRAY_SIZE(frames); i++)
		state.node = profile_add_node(profile, state.node,
					      profile_add_frame(profile, &frames[i]));
	profile_add_amount(profile, profile_add_state(profile, state), PROFILE_NO_THREAD,
			   from * NS_PER_SECOND, (from + 10) * NS_PER_SECOND, 10 * NS_PER_SECOND);
}

START_TEST(a_missing_line_is_inferred_only_from_one_that_made_the_same_call)
{
	bool is_ambiguous = _i;
	run("Shop.Serve", 0.1, 0, HOUR);
	call(5, "Zip.Open", 100);
	call(6, "Zip.Deflate", 110);
	call(is_ambiguous ? 7 : 6, "Zip.Deflate", 120);
	for (unsigned from = 130; from < 200; from += 10)
		call(0, "Zip.Deflate", from);
	const json_t *finding = explain(1);
	ck_assert_double_eq(field_number(finding, "line"), is_ambiguous ? 0 : 6);
	ck_assert_ptr_nonnull(strstr(field_text(finding, "summary"),
				     is_ambiguous ? "line is not known" : "made the same call"));
	ck_assert(json_is_true(field(finding, "line_inferred")) == !is_ambiguous);
}

/* The service has no other request. */
START_TEST(one_hung_request_is_a_finding_unless_it_hung_from_the_start)
{
	unsigned from = _i ? 300 : 2;
	run("Shop.Serve", 0.01, 0, 600);
	const struct profile_frame frame = { "Shop.Ship", "Shop",	 "Shop.cs",
					     1,		  FRAME_MANAGED, .is_own = true };
	int endpoint = profile_add_marker(profile, PROFILE_ROOT, SLICE_ENDPOINT_PREFIX "GET /]");
	const struct profile_state state = {
		.node = profile_add_node(profile, endpoint, profile_add_frame(profile, &frame)),
		.mode = MODE_AWAITS,
	};
	profile_add_amount(profile, profile_add_state(profile, state), PROFILE_NO_THREAD,
			   from * NS_PER_SECOND, (from + 100) * NS_PER_SECOND, 100 * NS_PER_SECOND);
	set_metric(METRIC_REQUESTS, 1, from, from + 1);
	const json_t *finding = explain(_i);
	if (_i)
		ck_assert_str_eq(field_text(finding, "kind"), "await");
}

START_TEST(few_waiting_threads_show_a_busy_host_only_if_fewer_run)
{
	bool is_starved = _i;
	run("Shop.Serve", is_starved ? 0.2 : 0.4, 0, HOUR);
	add("Shop.Serve", (struct profile_state){ .activity = ACTIVITY_RUNNABLE }, 0.3, 600, 700);
	const json_t *finding = explain(is_starved);
	ck_assert(!is_starved || !strcmp(field_text(finding, "kind"), "host"));
}

START_TEST(a_short_jobs_growth_is_a_finding_only_if_one_known_type_leads_it)
{
	const struct profile_frame type = { _i ? "[type Shop.Row]" : "[type unknown]", "", "", 0,
					    .kind = FRAME_MARKER };
	struct profile_state state = { .mode = MODE_GROWTH };
	state.node = profile_add_node(profile, PROFILE_ROOT, profile_add_frame(profile, &type));
	run("Shop.Serve", 1, 0, 60);
	ck_assert_int_eq(profile_add_amount(profile, profile_add_state(profile, state),
					    PROFILE_NO_THREAD, 0, 60 * NS_PER_SECOND, 40 << 20),
			 0);
	explain(_i);
}

/* In every case memory rises at start-up, and by 100 MB again in the second half. */
START_TEST(native_memory_is_a_finding_only_if_it_rises_steadily)
{
	bool is_steady = _i;
	run("Shop.Serve", 0.1, 0, HOUR);
	for (unsigned second = 0; second < HOUR; second++) {
		double later = second < HOUR / 2 ? 0
			       : is_steady	 ? (second - HOUR / 2.0) / (HOUR / 2.0)
						 : 1;
		set_metric(METRIC_RESIDENT_BYTES, 1e7 * MIN(second + 1, 20) + 1e8 * later, second,
			   second + 1);
		set_metric(METRIC_HEAP_BYTES, 1e7, second, second + 1);
	}
	const json_t *finding = explain(is_steady);
	if (is_steady)
		ck_assert_double_eq_tol(field_number(finding, "from_time"), HOUR / 2.0, 200);
}

/* Each sample falls in one of 30 methods. Those of the first take `slowdown` times as long. */
static void sample_ten_minutes(double slowdown, double load, unsigned short random[3])
{
	for (unsigned second = 0; second < 600; second++)
		for (char name[] = "A"; *name < 'A' + 30; ++*name) {
			double chance = load * (*name == 'A' ? 0.1 * slowdown : 0.9 / 29);
			unsigned n_samples = 0;
			for (int tick = 0; tick < 100; tick++)
				n_samples += erand48(random) < chance;
			run(name, n_samples / 100.0, second, second + 1);
		}
}

START_TEST(a_slower_method_is_significant_and_noise_is_not)
{
	unsigned short random[3] = { _i, 1, 2 };
	bool is_slower = _i % 2;
	sample_ten_minutes(1, 1, random);
	other = TAKE_PTR(profile);
	start();
	sample_ten_minutes(is_slower ? 1.3 : 1, 0.75, random);
	result = comparison_make(other, profile, MODE_CPU);
	size_t i;
	json_t *method;
	ck_assert_uint_eq(json_array_size(field(result, "methods")), 30);
	json_array_foreach(field(result, "methods"), i, method) {
		bool is_the_slower =
			is_slower && i == 0 && !strcmp(field_text(method, "method"), "A");
		bool has_grown =
			field_number(method, "after_share") > field_number(method, "before_share");
		if (has_grown || !is_slower)
			ck_assert_int_eq(json_is_true(field(method, "significant")), is_the_slower);
		ck_assert(i > 0 || is_the_slower == is_slower);
	}
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, start, finish);
	tcase_add_test(tests, a_process_that_is_always_busy_has_no_finding);
	tcase_add_test(tests, a_spike_is_blamed_on_what_gained_and_not_on_what_is_largest);
	tcase_add_test(tests, a_symptom_is_left_out_only_while_its_cause_lasts);
	tcase_add_test(tests, trouble_that_returns_is_one_finding);
	tcase_add_test(tests, an_earlier_and_larger_spike_is_no_part_of_what_is_usual);
	tcase_add_test(tests, sparse_samples_make_no_finding_by_chance);
	tcase_add_test(tests, no_method_is_blamed_for_a_small_part);
	tcase_add_loop_test(tests, one_hung_request_is_a_finding_unless_it_hung_from_the_start, 0,
			    2);
	tcase_add_loop_test(tests, a_short_jobs_growth_is_a_finding_only_if_one_known_type_leads_it,
			    0, 2);
	tcase_add_loop_test(tests, native_memory_is_a_finding_only_if_it_rises_steadily, 0, 2);
	tcase_add_loop_test(tests, a_slower_method_is_significant_and_noise_is_not, 0, 10);
	tcase_add_loop_test(tests, a_missing_line_is_inferred_only_from_one_that_made_the_same_call,
			    0, 2);
	tcase_add_loop_test(tests, few_waiting_threads_show_a_busy_host_only_if_fewer_run, 0, 2);
}
