/* The rota, against made-up targets whose hits are known. */
#include "base/cleanup.h"
#include "bpf/records.h"
#include "daemon/capture/rota.h"
#include "tests/unit/support/unit.h"

#define START_NS NS_PER_SECOND

/* Has hits at `rate` in the first `busy_ns` of every `period_ns`, at the site with this address. */
struct source {
	uint32_t target_id;
	uint64_t address;
	double rate;
	uint64_t busy_ns, period_ns;
	double estimate, n_sampled;
};

static double hits_until(const struct source *source, uint64_t time_ns)
{
	uint64_t busy_ns = time_ns / source->period_ns * source->busy_ns +
			   MIN(time_ns % source->period_ns, source->busy_ns);
	return (double)busy_ns * source->rate / NS_PER_SECOND;
}

/* Each source's runtime has a second copy of the code, which is not in use. */
static void run(struct source *sources, size_t n_sources, uint64_t until_ns)
{
	_cleanup_(rota_deinit) struct rota rota = { .random = { 1, 2, 3 } };
	struct turn turn;
	for (uint64_t now = START_NS; now < until_ns; now += turn.length_ns) {
		for (size_t i = 0; i < 2 * n_sources; i++) {
			const struct source *source = &sources[i / 2];
			const struct claim claim = { source->target_id,
						     { source->address + i % 2,
						       .kind = RECORD_SMALL_ALLOCATION },
						     .rate = hits_until(source, until_ns) *
							     NS_PER_SECOND / (double)until_ns };
			rota_claim(&rota, &claim, now);
		}
		ck_assert(rota_plan(&rota, now, 1, &turn));
		ck_assert_uint_le(turn.delay_ns + turn.window_ns, turn.length_ns);
		uint64_t opens_ns = now + turn.delay_ns, n_hits = 0;
		for (struct source *source = sources; source < sources + n_sources; source++) {
			if (source->address != turn.site.address)
				continue;
			n_hits = (uint64_t)hits_until(source, opens_ns + turn.window_ns) -
				 (uint64_t)hits_until(source, opens_ns);
			source->estimate += (double)n_hits * turn.factor;
			source->n_sampled += (double)n_hits;
		}
		rota_learn(&rota, &turn, turn.window_ns, n_hits);
	}
}

START_TEST(weights_add_up_to_the_hits_for_steady_bursty_and_quiet_targets)
{
	const uint64_t seconds = 20000;
	struct source sources[] = {
		{ 1, 0x1000, 5000, 1, .period_ns = 1 },
		{ 2, 0x2000, 50000, 10 * NS_PER_MS, .period_ns = 303 * NS_PER_MS },
		{ 3, 0x3000, 20, 1, .period_ns = 1 },
	};
	run(sources, ARRAY_SIZE(sources), seconds * NS_PER_SECOND);
	double n_sampled = 0;
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		double truth = hits_until(&sources[i], seconds * NS_PER_SECOND);
		ck_assert_double_eq_tol(sources[i].estimate / truth, 1, 0.07);
		n_sampled += sources[i].n_sampled;
	}
	ck_assert_double_lt(n_sampled / (double)seconds,
			    1.1 * ROTA_HITS_PER_TURN * NS_PER_SECOND / ROTA_MIN_TURN_NS);
}

START_TEST(a_claim_lapses_and_can_be_withdrawn)
{
	_cleanup_(rota_deinit) struct rota rota = { 0 };
	struct claim claim = { 1, { 0x1000, .kind = RECORD_THROW }, .rate = 1 };
	struct turn turn;
	ck_assert(rota_claim(&rota, &claim, START_NS) && !rota_claim(&rota, &claim, START_NS));
	ck_assert(rota_plan(&rota, START_NS, 1, &turn));
	ck_assert(turn.window_ns == turn.length_ns && turn.factor == 1);
	ck_assert(!rota_plan(&rota, START_NS + ROTA_CLAIM_LASTS_NS, 1, &turn));

	claim.rate = 1e6;
	ck_assert(rota_claim(&rota, &claim, START_NS) && rota_plan(&rota, START_NS, 1, &turn));
	ck_assert(turn.window_ns <= 3 * ROTA_MIN_WINDOW_NS && turn.length_ns > ROTA_MIN_TURN_NS);
	rota_withdraw(&rota, 1);
	ck_assert(!rota_plan(&rota, START_NS, 1, &turn));
}

START_TEST(a_target_that_forges_its_counter_leaves_turns_for_the_others)
{
	_cleanup_(rota_deinit) struct rota rota = { 0 };
	rota_claim(&rota, &(struct claim){ 1, { .kind = RECORD_THROW }, .rate = 1e15 }, START_NS);
	rota_claim(&rota, &(struct claim){ 2, { .kind = RECORD_THROW }, .rate = 1e3 }, START_NS);
	unsigned n_turns = 0;
	struct turn turn;
	for (int i = 0; i < 1000; i++) {
		ck_assert(rota_plan(&rota, START_NS, 10000, &turn));
		ck_assert_uint_lt(turn.length_ns, 2 * NS_PER_SECOND);
		n_turns += turn.target_id == 2;
	}
	ck_assert_uint_gt(n_turns, 150);
}

START_TEST(a_storm_of_throws_thins_only_its_own_targets_allocations)
{
	_cleanup_(rota_deinit) struct rota rota = { 0 };
	struct claim claim = { 1, { .kind = RECORD_SMALL_ALLOCATION }, 1000, .storm_rate = 1e6 };
	struct turn turn;
	rota_claim(&rota, &claim, START_NS);
	ck_assert(rota_plan(&rota, START_NS, 1, &turn) && turn.length_ns > 2 * ROTA_MIN_TURN_NS);
	ck_assert_double_eq_tol(turn.factor, (double)turn.length_ns / (double)turn.window_ns, 0.01);

	claim.target_id = 2;
	claim.storm_rate = 0;
	rota_claim(&rota, &claim, START_NS);
	ck_assert(rota_plan(&rota, START_NS, 1, &turn) && turn.length_ns == ROTA_MIN_TURN_NS);
}

START_TEST(a_filler_takes_no_turns_and_goes_when_the_governor_insists)
{
	_cleanup_(rota_deinit) struct rota rota = { 0 };
	struct turn turn;
	rota_claim(&rota, &(struct claim){ 1, { 0x1000, .kind = SITE_COLLECTION }, .rate = 200 },
		   START_NS);
	ck_assert(!rota_plan(&rota, START_NS, 1, &turn));

	rota_claim(&rota,
		   &(struct claim){ 2, { 0x2000, .kind = RECORD_SMALL_ALLOCATION }, .rate = 1000 },
		   START_NS);
	ck_assert(rota_plan(&rota, START_NS, 1, &turn) && turn.site.address == 0x2000);
	ck_assert_double_eq_tol(turn.factor, (double)turn.length_ns / (double)turn.window_ns, 0.01);
	ck_assert(turn.filler.address == 0x1000 && turn.filler_target_id == 1);
	ck_assert(rota_plan(&rota, START_NS, 3, &turn) && !turn.filler.address);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_filler_takes_no_turns_and_goes_when_the_governor_insists);
	tcase_add_test(tests, a_storm_of_throws_thins_only_its_own_targets_allocations);
	tcase_add_test(tests, a_target_that_forges_its_counter_leaves_turns_for_the_others);
	tcase_add_test(tests, weights_add_up_to_the_hits_for_steady_bursty_and_quiet_targets);
	tcase_add_test(tests, a_claim_lapses_and_can_be_withdrawn);
}
