#include "base/clock.h"
#include "daemon/profiler/governor.h"
#include "tests/unit/support/unit.h"

#define BUDGET 0.05
#define STEP_NS (40 * NS_PER_MS)

struct machine {
	struct governor governor;
	uint64_t true_ns, spent_ns;
	uint64_t clock_grain_ns; /* the governor's clock moves in steps of this */
	int64_t clock_error_ns;
	int frozen;
};

static struct machine start_machine(uint64_t clock_grain_ns)
{
	struct machine machine = { .true_ns = 100000 * NS_PER_SECOND,
				   .clock_grain_ns = clock_grain_ns };
	governor_set(&machine.governor, NS_PER_MS, BUDGET, machine.true_ns, 0);
	return machine;
}

/* Returns the share of the machine that sampling took. */
static double run(struct machine *machine, double full_rate_cost, unsigned seconds)
{
	uint64_t spent_before = machine->spent_ns;
	for (uint64_t ns = 0; ns < seconds * NS_PER_SECOND; ns += STEP_NS) {
		machine->true_ns += STEP_NS;
		machine->clock_error_ns -= machine->frozen ? (int64_t)STEP_NS : 0;
		machine->spent_ns += (uint64_t)(full_rate_cost * STEP_NS / machine->governor.skip);
		uint64_t clock = machine->true_ns + machine->clock_error_ns;
		governor_update(&machine->governor, clock - clock % machine->clock_grain_ns,
				machine->spent_ns);
		if (machine->governor.skip < 1 || machine->governor.skip > GOVERNOR_MAX_SKIP)
			ck_abort_msg("skip is %u", machine->governor.skip);
	}
	return (double)(machine->spent_ns - spent_before) / (double)(seconds * NS_PER_SECOND);
}

static void assert_governs(struct machine *machine, double full_rate_cost)
{
	run(machine, full_rate_cost, 120);
	double cost = run(machine, full_rate_cost, 60);
	ck_assert_double_le(cost, BUDGET * 1.02);
	ck_assert_double_ge(cost, BUDGET / 2.3);
	run(machine, BUDGET / 2, 60);
	ck_assert_uint_eq(machine->governor.skip, 1);
}

START_TEST(a_load_within_the_budget_keeps_every_tick)
{
	struct machine machine = start_machine(1);
	ck_assert_double_eq_tol(run(&machine, BUDGET * 0.95, 60), BUDGET * 0.95, 1e-6);
}
END_TEST

START_TEST(warming_up_costs_no_tick)
{
	struct machine machine = start_machine(1);
	run(&machine, BUDGET * 4, 1);
	ck_assert_uint_eq(machine.governor.skip, 1);
}
END_TEST

START_TEST(it_governs_with_a_fine_or_coarse_clock)
{
	const uint64_t grains[] = { 1, 16 * NS_PER_MS, NS_PER_SECOND };
	struct machine machine = start_machine(grains[_i]);
	assert_governs(&machine, 0.6);
}
END_TEST

START_TEST(a_frozen_clock_changes_nothing_and_is_recovered_from)
{
	struct machine machine = start_machine(1);
	machine.frozen = 1;
	run(&machine, 0.6, 3600);
	ck_assert_uint_eq(machine.governor.skip, 1);
	machine.frozen = 0;
	assert_governs(&machine, 0.6);
}
END_TEST

START_TEST(a_clock_may_jump_either_way)
{
	struct machine machine = start_machine(1);
	run(&machine, 0.6, 20);
	machine.clock_error_ns = (_i ? 1 : -1) * (int64_t)(86400 * NS_PER_SECOND);
	assert_governs(&machine, 0.6);
}
END_TEST

START_TEST(a_cost_that_skipping_cannot_cut_stops_at_the_limit)
{
	struct machine machine = start_machine(1);
	for (int second = 0; second < 1000; second++) {
		machine.spent_ns += NS_PER_SECOND / 2;
		run(&machine, 0, 1);
	}
	ck_assert_uint_eq(machine.governor.skip, GOVERNOR_MAX_SKIP);
	run(&machine, BUDGET / 2, 30);
	ck_assert_uint_eq(machine.governor.skip, 1);
}
END_TEST

START_TEST(upkeep_past_the_budget_is_reported_and_costs_no_tick)
{
	struct machine machine = start_machine(1);
	for (int i = 0; i < 200; i++) {
		machine.true_ns += NS_PER_SECOND;
		machine.spent_ns += (uint64_t)(BUDGET / 2 * NS_PER_SECOND);
		governor_add_upkeep(&machine.governor, (uint64_t)(2 * BUDGET * NS_PER_SECOND));
		governor_update(&machine.governor, machine.true_ns, machine.spent_ns);
	}
	ck_assert_uint_eq(machine.governor.skip, 1);
	ck_assert_double_eq_tol(machine.governor.cost, BUDGET / 2, 1e-6);
	ck_assert_double_eq_tol(machine.governor.upkeep, 2 * BUDGET, 1e-6);
}
END_TEST

START_TEST(upkeep_while_nothing_is_sampled_is_not_charged_to_the_next_session)
{
	struct governor governor = { 0 };
	governor_set(&governor, 0, BUDGET, 0, 0);
	governor_add_upkeep(&governor, NS_PER_SECOND);
	governor_set(&governor, NS_PER_MS, BUDGET, 60 * NS_PER_SECOND, 0);
	governor_add_upkeep(&governor, NS_PER_MS);
	governor_update(&governor, 61 * NS_PER_SECOND, 0);
	ck_assert_double_eq_tol(governor.upkeep, 0.001, 1e-9);
}
END_TEST

START_TEST(a_hundred_warm_ups_are_excused_at_once_and_a_stream_of_them_is_not)
{
	struct governor governor = { 0 };
	const uint64_t each_ns = 20 * NS_PER_MS;
	uint64_t now_ns = NS_PER_SECOND, excused_ns = 0;
	for (int i = 0; i < 100; i++)
		ck_assert_uint_eq(governor_excuse_warm_up(&governor, now_ns, each_ns), each_ns);
	for (int i = 0; i < 1000; i++) {
		now_ns += 100 * NS_PER_MS;
		excused_ns += governor_excuse_warm_up(&governor, now_ns, each_ns);
	}
	ck_assert_uint_eq(excused_ns, 500 * NS_PER_MS);
	now_ns += 3600 * NS_PER_SECOND;
	ck_assert_uint_eq(governor_excuse_warm_up(&governor, now_ns, 1000 * each_ns),
			  100 * each_ns);
}
END_TEST

START_TEST(after_any_history_it_governs_again)
{
	uint64_t seed = _i;
	struct machine machine = start_machine(1 + unit_random(&seed) % (100 * NS_PER_MS));
	for (int spell = 0; spell < 30; spell++) {
		machine.frozen = unit_random(&seed) % 4 == 0;
		if (unit_random(&seed) % 3 == 0)
			machine.clock_error_ns =
				(int64_t)(unit_random(&seed) % (200 * NS_PER_SECOND)) -
				(int64_t)(100 * NS_PER_SECOND);
		run(&machine, (double)(unit_random(&seed) % 5000) / 1000,
		    1 + unit_random(&seed) % 9);
	}
	machine.frozen = 0;
	assert_governs(&machine, BUDGET * 1.1 + (double)(unit_random(&seed) % 900) / 1000);
}
END_TEST

/* Spends `duration_ns` at an interval, with ticks that cost 60% of the machine at 1 ms. */
static void run_session(struct machine *machine, uint64_t interval_ns, uint64_t duration_ns)
{
	governor_set(&machine->governor, interval_ns, BUDGET, machine->true_ns, machine->spent_ns);
	machine->true_ns += duration_ns;
	if (interval_ns)
		machine->spent_ns +=
			duration_ns * 600 * NS_PER_US / interval_ns / machine->governor.skip;
	governor_update(&machine->governor, machine->true_ns, machine->spent_ns);
}

START_TEST(sessions_that_come_and_go_are_governed_too)
{
	const uint64_t between[] = { 0, 1100 * NS_PER_US, 700 * NS_PER_US, 10 * NS_PER_MS };
	struct machine machine = start_machine(1);
	uint64_t started_ns = 0, spent_before = 0;
	for (int i = 0; i < 1000; i++) {
		if (i == 500) {
			started_ns = machine.true_ns;
			spent_before = machine.spent_ns;
		}
		run_session(&machine, NS_PER_MS, 200 * NS_PER_MS);
		run_session(&machine, between[_i], 10 * NS_PER_MS);
	}
	ck_assert_double_le((double)(machine.spent_ns - spent_before) /
				    (double)(machine.true_ns - started_ns),
			    BUDGET * 1.02);
}
END_TEST

START_TEST(a_costly_session_does_not_slow_a_cheap_or_much_later_one)
{
	struct machine machine = start_machine(1);
	run(&machine, 0.6, 60);
	ck_assert_uint_gt(machine.governor.skip, 1);
	run_session(&machine, 100 * NS_PER_MS, 600 * NS_PER_SECOND);
	ck_assert_uint_eq(machine.governor.skip, 1);
	run_session(&machine, NS_PER_MS, 0);
	ck_assert_uint_eq(machine.governor.skip, 1);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, sessions_that_come_and_go_are_governed_too, 0, 4);
	tcase_add_test(tests, a_costly_session_does_not_slow_a_cheap_or_much_later_one);
	tcase_add_test(tests, a_load_within_the_budget_keeps_every_tick);
	tcase_add_test(tests, warming_up_costs_no_tick);
	tcase_add_loop_test(tests, it_governs_with_a_fine_or_coarse_clock, 0, 3);
	tcase_add_test(tests, a_frozen_clock_changes_nothing_and_is_recovered_from);
	tcase_add_loop_test(tests, a_clock_may_jump_either_way, 0, 2);
	tcase_add_test(tests, a_cost_that_skipping_cannot_cut_stops_at_the_limit);
	tcase_add_test(tests, upkeep_past_the_budget_is_reported_and_costs_no_tick);
	tcase_add_test(tests, upkeep_while_nothing_is_sampled_is_not_charged_to_the_next_session);
	tcase_add_test(tests, a_hundred_warm_ups_are_excused_at_once_and_a_stream_of_them_is_not);
	tcase_add_loop_test(tests, after_any_history_it_governs_again, 0, 20);
}
