#include "base/cleanup.h"
#include "bpf/tick.h"
#include "tests/unit/support/unit.h"

#define PERIOD_NS 1003009ULL
#define STALLED 4

/*
 * The ticks that found one busy thread on a CPU of a KVM guest, with times moved back by whole
 * periods. The host stalled the CPU for about 3 ms at tick STALLED, across four slots, and the
 * kernel counted that steal only afterwards. The longer gaps without a delay are other threads'
 * turns.
 */
static const struct tick recorded[] = {
	{ 1003391249, 1003381810, PERIOD_NS, 315625699 },
	{ 1008413664, 1008396855, PERIOD_NS, 315625699 },
	{ 1009407317, 1009399864, PERIOD_NS, 315625699 },
	{ 1010467970, 1010402873, PERIOD_NS, 315625699 },
	{ 1014067247, 1011405882, PERIOD_NS, 315625699 },
	{ 1024453080, 1024444999, PERIOD_NS, 318930524 },
	{ 1025455025, 1025448008, PERIOD_NS, 318930524 },
	{ 1026457802, 1026451017, PERIOD_NS, 318930524 },
	{ 1027460779, 1027454026, PERIOD_NS, 318930524 },
};

/* Returns the time that the tick counts as stolen. */
static __u64 play(struct tick_history *history, struct tick tick)
{
	__u64 previous_ns = tick_advance(history, &tick);
	ck_assert(tick_is_first_in_slot(&tick, previous_ns, PERIOD_NS));
	__u64 from_ns = tick_claim_steal(history, &tick, previous_ns, PERIOD_NS);
	return from_ns ? tick_after(tick.now_ns, PERIOD_NS) - from_ns : 0;
}

START_TEST(the_stalled_tick_alone_is_a_wait_over_the_slots_that_it_spans)
{
	struct tick_history history = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(recorded); i++)
		ck_assert_uint_eq(play(&history, recorded[i]), i == STALLED ? 4 * PERIOD_NS : 0);
}
END_TEST

START_TEST(where_the_kernel_counts_no_steal_a_late_tick_is_cpu_time)
{
	struct tick_history history = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(recorded); i++) {
		struct tick tick = recorded[i];
		tick.steal_ns = 0;
		ck_assert_uint_eq(play(&history, tick), 0);
	}
}
END_TEST

START_TEST(old_steal_explains_only_so_many_late_ticks)
{
	struct tick_history history = { 0 };
	struct tick tick = recorded[STALLED];
	__u64 stolen_ns = 0;
	for (int i = 0; i < 100; i++, tick.now_ns += 10 * PERIOD_NS, tick.due_ns += 10 * PERIOD_NS)
		stolen_ns += play(&history, tick);
	ck_assert_uint_ge(stolen_ns, STEAL_CREDIT_MAX_NS);
	ck_assert_uint_lt(stolen_ns, STEAL_CREDIT_MAX_NS + 4 * PERIOD_NS);
}
END_TEST

/* No program runs for a tick on an idle CPU, so the history has not seen it. */
START_TEST(a_slower_target_takes_no_tick_for_an_instant_at_which_the_cpu_was_idle)
{
	for (__u64 instant = 10; instant < 20; instant++) {
		struct tick_history history = { .last_tick_ns = PERIOD_NS };
		struct tick tick = { instant * PERIOD_NS + 9000, instant * PERIOD_NS + 2000,
				     PERIOD_NS, 0 };
		ck_assert_int_eq(
			tick_is_first_in_slot(&tick, tick_advance(&history, &tick), 10 * PERIOD_NS),
			instant == 10);
	}
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, the_stalled_tick_alone_is_a_wait_over_the_slots_that_it_spans);
	tcase_add_test(tests, where_the_kernel_counts_no_steal_a_late_tick_is_cpu_time);
	tcase_add_test(tests, old_steal_explains_only_so_many_late_ticks);
	tcase_add_test(tests,
		       a_slower_target_takes_no_tick_for_an_instant_at_which_the_cpu_was_idle);
}
