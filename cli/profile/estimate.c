#include "cli/profile/estimate.h"

#include "base/array.h"
#include "base/clock.h"

#include <math.h>

/* A block ends when it has both of the first two, or else at either of the last two. */
#define BLOCK_SAMPLES 500
#define BLOCK_NS (30 * NS_PER_SECOND)
#define BLOCK_MAX_NS (300 * NS_PER_SECOND)
#define BLOCK_MAX_SAMPLES 65536
#define BURST_NS (2 * NS_PER_MS)
#define BURST_SAMPLES 4
#define STORM_THROWS_PER_SECOND 50000
#define STORM_MIN_NS (100 * NS_PER_MS)
#define STORM_MAX_SCALE 10

void estimate_deinit(struct estimate *estimate)
{
	free(TAKE_PTR(estimate->samples));
}

static int add_unsampled(const struct estimate *estimate, struct profile *profile, uint64_t amount)
{
	if (amount == 0 || estimate->root == ESTIMATE_LEFT_OUT)
		return 0;
	int r = profile_add_marker(profile, estimate->root, ESTIMATE_UNSAMPLED);
	if (r >= 0)
		r = profile_add_state(profile, (struct profile_state){ .node = r,
								       .type = SAMPLE_TYPE_MANAGED,
								       .mode = estimate->mode });
	return r < 0 ? r
		     : profile_add_amount(profile, r, PROFILE_NO_THREAD, estimate->from_ns,
					  estimate->until_ns, amount);
}

/*
 * In a storm of throws the breakpoint's own traps slow the thread down, so a window has several
 * times fewer hits than the same time without it. That is no sign of anything unseen.
 */
static double max_scale_of(const struct estimate *estimate)
{
	return estimate->has_storm ? STORM_MAX_SCALE : ESTIMATE_MAX_SCALE;
}

/* Settles the samples up to `until_ns`. Later ones wait for the total that counts them. */
static int settle(struct estimate *estimate, struct profile *profile, uint64_t until_ns)
{
	double weight = 0;
	uint64_t n_by_tick = 0, n_exact = 0;
	for (size_t i = 0; i < estimate->count; i++) {
		const struct estimated_sample *sample = &estimate->samples[i];
		if (sample->time_ns > until_ns)
			continue;
		weight += sample->is_by_tick ? 0 : sample->weight;
		*(sample->is_by_tick ? &n_by_tick : &n_exact) += 1;
	}
	/* A throw that ends its process is never read from the counter. */
	uint64_t total = MAX(estimate->total, n_exact), shared = 0;
	/* A tick's weight is not known, so ticks share equally what the others leave. */
	double scale =
		fmin((double)total / fmax(weight, 1), n_by_tick ? 1 : max_scale_of(estimate));
	double tick_weight = n_by_tick ? ((double)total - weight * scale) / (double)n_by_tick : 0;

	double sum = 0;
	size_t n_kept = 0;
	int r = 0;
	for (size_t i = 0; i < estimate->count && r == 0; i++) {
		const struct estimated_sample sample = estimate->samples[i];
		if (sample.time_ns > until_ns) {
			estimate->samples[n_kept++] = sample;
			continue;
		}
		sum += sample.is_by_tick ? tick_weight : sample.weight * scale;
		uint64_t amount = MAX(MIN((uint64_t)(sum + 0.5), total), shared) - shared;
		shared += amount;
		if (sample.state != ESTIMATE_LEFT_OUT)
			r = profile_add_amount(profile, sample.state, sample.thread, sample.time_ns,
					       sample.time_ns, amount);
	}
	r = r ?: add_unsampled(estimate, profile, total - shared);
	estimate->count = n_kept;
	estimate->total = 0;
	estimate->is_open = estimate->has_storm = false;
	return r;
}

int estimate_finish(struct estimate *estimate, struct profile *profile)
{
	return settle(estimate, profile, UINT64_MAX);
}

/* A window that falls in a burst has dozens of samples, which tell little more than a few do. */
static bool is_independent(struct estimate *estimate, const struct estimated_sample *sample)
{
	if (sample->time_ns - estimate->burst_from_ns > BURST_NS) {
		estimate->burst_from_ns = sample->time_ns;
		estimate->n_in_burst = 0;
	}
	return ++estimate->n_in_burst <= BURST_SAMPLES;
}

int estimate_add_sample(struct estimate *estimate, struct profile *profile,
			const struct estimated_sample *sample)
{
	int r = estimate->count == BLOCK_MAX_SAMPLES ? estimate_finish(estimate, profile) : 0;
	r = r ?: ARRAY_RESERVE(estimate->samples, estimate->capacity, estimate->count + 1);
	if (r < 0)
		return r;
	estimate->samples[estimate->count++] = *sample;
	if (sample->state != ESTIMATE_LEFT_OUT) {
		profile->facts.n_samples[estimate->mode] += is_independent(estimate, sample);
		profile->facts.is_by_ticks[estimate->mode] |= sample->is_by_tick;
	}
	return 0;
}

int estimate_add_total(struct estimate *estimate, struct profile *profile, uint64_t amount,
		       uint64_t from_ns, uint64_t until_ns)
{
	if (amount == 0 && !estimate->is_open)
		return 0;
	if (!TAKE(estimate->is_open, true))
		estimate->from_ns = estimate->until_ns = from_ns;
	if (amount > 0)
		estimate->until_ns = MAX(estimate->until_ns, until_ns);
	double seconds = (double)MAX(until_ns - from_ns, STORM_MIN_NS) / NS_PER_SECOND;
	estimate->has_storm |= estimate->mode == MODE_EXCEPTIONS &&
			       (double)amount > STORM_THROWS_PER_SECOND * seconds;
	estimate->total = MIN(estimate->total + amount, EVENT_VALUE_MAX);
	uint64_t length_ns = until_ns - MIN(estimate->from_ns, until_ns);
	bool is_whole = length_ns >= BLOCK_MAX_NS ||
			(length_ns >= BLOCK_NS && estimate->count >= BLOCK_SAMPLES);
	return is_whole ? settle(estimate, profile, until_ns) : 0;
}
