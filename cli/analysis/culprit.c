#include "cli/analysis/culprit.h"

#include "base/hash.h"
#include "cli/analysis/likely_line.h"

#include <math.h>

#define NO_STATE UINT32_MAX

enum grouping {
	BY_METHOD,
	BY_LINE,
	BY_ENDPOINT,
	BY_SUBJECT,
	BY_STATE,
};

/* The amounts of the states that are still suspected. Those of the others are 0. */
struct suspects {
	const struct chart *chart;
	const struct profile_frame *subject; /* of all of them; or NULL for any */
	double *amounts, *sums;		     /* by state. A group's sum is at its first state. */
	struct map first_states;
	bool failed;
};

static void suspects_deinit(struct suspects *suspects)
{
	free(suspects->amounts);
	free(suspects->sums);
	map_deinit(&suspects->first_states);
}

static uint64_t group_of(const struct chart *chart, uint32_t state, enum grouping grouping)
{
	const struct stack_traits *traits = chart_traits(chart, state);
	switch (grouping) {
	case BY_METHOD:
		return hash_string(0, traits->own ? traits->own->name : "");
	case BY_LINE:
		return hash_mix(0, (uintptr_t)traits->own);
	case BY_ENDPOINT:
		return hash_mix(0, (uintptr_t)traits->endpoint);
	case BY_SUBJECT:
		return hash_mix(0, (uintptr_t)traits->subject);
	default:
		return hash_mix(0, state);
	}
}

/* Returns a state of the heaviest group, or NO_STATE. Only the application has methods to blame. */
static uint32_t find_heaviest(struct suspects *suspects, enum grouping grouping)
{
	const struct chart *chart = suspects->chart;
	uint32_t heaviest = NO_STATE;
	map_clear(&suspects->first_states);
	for (uint32_t state = 0; state < chart->profile->n_states; state++) {
		suspects->sums[state] = 0;
		if (suspects->amounts[state] == 0 ||
		    (grouping == BY_METHOD && !chart_traits(chart, state)->own))
			continue;
		uint64_t group = group_of(chart, state, grouping);
		uint64_t position = map_get(&suspects->first_states, group) ?: state + 1;
		suspects->failed |= map_put(&suspects->first_states, group, position) < 0;
		suspects->sums[position - 1] += suspects->amounts[state];
	}
	for (uint32_t state = 0; state < chart->profile->n_states; state++)
		if (suspects->sums[state] > (heaviest == NO_STATE ? 0 : suspects->sums[heaviest]))
			heaviest = state;
	return heaviest;
}

static void keep_group(struct suspects *suspects, uint32_t member, enum grouping grouping)
{
	const struct chart *chart = suspects->chart;
	uint64_t group = group_of(chart, member, grouping);
	for (uint32_t state = 0; state < chart->profile->n_states; state++)
		if (suspects->amounts[state] != 0 && group_of(chart, state, grouping) != group)
			suspects->amounts[state] = 0;
}

static const struct stack_traits *heaviest_traits(struct suspects *suspects, enum grouping grouping)
{
	static const struct stack_traits none;
	uint32_t state = find_heaviest(suspects, grouping);
	return state == NO_STATE ? &none : chart_traits(suspects->chart, state);
}

/* The buckets' amounts, each times its weight, add up to what is usual for the stretch's length. */
static void find_usual_weights(double weights[PROFILE_MAX_FINE_BUCKETS], const struct chart *chart,
			       enum series series, struct stretch stretch)
{
	struct quiet_time quiet = chart_quiet_time(chart, series, chart_whole(chart));
	double scale = chart_recorded_ns(chart, stretch) / fmax(quiet.ns, 1);
	uint64_t bucket_ns = chart->profile->bucket_ns;
	for (size_t step = 0; step < chart->n_steps; step++) {
		if (!chart_is_quiet(chart, series, step))
			continue;
		uint64_t end =
			MIN((step + 1) * chart->step_ns / bucket_ns + 1, PROFILE_MAX_FINE_BUCKETS);
		for (uint64_t bucket = step * chart->step_ns / bucket_ns; bucket < end; bucket++) {
			const struct profile_weight unit = { .bucket = bucket, .amount = 1 };
			weights[bucket] += scale * chart_part(chart, &unit, stretch_of_step(step));
		}
	}
}

/* Returns the sum of the amounts. */
static double weigh(struct suspects *suspects, enum series series, struct stretch stretch,
		    enum blame blame)
{
	const struct chart *chart = suspects->chart;
	const struct profile_weights *cells = &chart->profile->cells;
	double usual_weights[PROFILE_MAX_FINE_BUCKETS] = { 0 }, total = 0;
	if (blame == BLAME_EXCESS)
		find_usual_weights(usual_weights, chart, series, stretch);
	for (size_t i = 0; i < cells->count; i++) {
		const struct profile_weight *cell = &cells->items[i];
		if (!chart_counts(chart, cell->state, series) ||
		    (suspects->subject &&
		     chart_traits(chart, cell->state)->subject != suspects->subject))
			continue;
		double amount = chart_part(chart, cell, stretch) -
				(double)cell->amount * usual_weights[cell->bucket];
		suspects->amounts[cell->state] += amount;
		total += amount;
	}
	return total;
}

/* Causes know their count of samples for the whole trace only, so a stretch gets its share. */
static uint64_t count_samples(const struct chart *chart, enum series series, struct stretch stretch,
			      enum mode mode)
{
	const struct profile *profile = chart->profile;
	double amount = chart_sum(chart, series, stretch);
	if (mode == MODE_NONE)
		return whole_amount(ceil(amount / (double)MAX(profile->facts.interval_ns, 1)));
	return whole_amount(ceil((double)profile->facts.n_samples[mode] * amount /
				 (double)MAX(profile_mode_total(profile, mode), 1)));
}

static const struct profile_thread *find_thread(const struct profile *profile, uint32_t state)
{
	const struct profile_weight *heaviest = NULL;
	for (size_t i = 0; i < profile->tallies.count; i++) {
		const struct profile_weight *tally = &profile->tallies.items[i];
		if (tally->state == state && (!heaviest || tally->amount > heaviest->amount))
			heaviest = tally;
	}
	return heaviest ? &profile->threads[heaviest->thread] : NULL;
}

static void narrow_to_line(struct culprit *culprit, struct suspects *suspects)
{
	const struct profile *profile = suspects->chart->profile;
	uint32_t line = find_heaviest(suspects, BY_LINE);
	if (line == NO_STATE)
		return;
	keep_group(suspects, line, BY_LINE);
	culprit->frame = chart_traits(suspects->chart, line)->own;
	uint32_t state = find_heaviest(suspects, BY_STATE);
	if (state == NO_STATE)
		return;
	const struct profile_frame *likely =
		culprit->frame->line ? NULL : likely_line_find(suspects->chart, state);
	culprit->is_line_inferred = likely;
	culprit->frame = likely ?: culprit->frame;
	culprit->thread = find_thread(profile, state);
	culprit->activity = profile->states[state].activity;
}

static int find(struct culprit *culprit, const struct chart *chart, enum series series,
		struct stretch stretch, enum blame blame, const struct profile_frame *subject)
{
	const struct profile *profile = chart->profile;
	_cleanup_(suspects_deinit) struct suspects suspects = {
		.chart = chart,
		.subject = subject,
		.amounts = calloc(profile->n_states + 1, sizeof(*suspects.amounts)),
		.sums = calloc(profile->n_states + 1, sizeof(*suspects.sums)),
	};
	*culprit = (struct culprit){ 0 };
	if (!suspects.amounts || !suspects.sums)
		return -ENOMEM;
	double total = weigh(&suspects, series, stretch, blame);
	uint32_t any = find_heaviest(&suspects, BY_STATE);
	if (any == NO_STATE || total <= 0)
		return suspects.failed ? -ENOMEM : 0;
	culprit->n_samples = count_samples(chart, series, stretch, profile->states[any].mode);
	uint32_t method = find_heaviest(&suspects, BY_METHOD);
	if (method != NO_STATE && suspects.sums[method] >= CULPRIT_MIN_SHARE * total) {
		culprit->share = fmin(suspects.sums[method] / total, 1);
		keep_group(&suspects, method, BY_METHOD);
		narrow_to_line(culprit, &suspects);
	}
	culprit->endpoint = heaviest_traits(&suspects, BY_ENDPOINT)->endpoint;
	uint32_t commonest = find_heaviest(&suspects, BY_SUBJECT);
	if (commonest != NO_STATE) {
		culprit->subject = chart_traits(chart, commonest)->subject;
		culprit->subject_share = fmin(suspects.sums[commonest] / total, 1);
	}
	return suspects.failed ? -ENOMEM : 0;
}

int culprit_find(struct culprit *culprit, const struct chart *chart, enum series series,
		 struct stretch stretch, enum blame blame)
{
	return find(culprit, chart, series, stretch, blame, NULL);
}

int culprit_find_allocator(struct culprit *culprit, const struct chart *chart,
			   const struct profile_frame *type, struct stretch stretch)
{
	*culprit = (struct culprit){ 0 };
	return type ? find(culprit, chart, SERIES_ALLOCATIONS, stretch, BLAME_ALL, type) : 0;
}
