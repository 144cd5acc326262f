#include "cli/profile/metrics.h"

#include "base/array.h"
#include "base/clock.h"

void metrics_deinit(struct metrics *metrics)
{
	free(metrics->intervals);
	*metrics = (struct metrics){ 0 };
}

int metrics_copy(struct metrics *copy, const struct metrics *metrics)
{
	*copy = (struct metrics){ metrics->whole, metrics->peaks,
				  .interval_ns = metrics->interval_ns };
	if (ARRAY_RESERVE(copy->intervals, copy->capacity, metrics->count) < 0)
		return -ENOMEM;
	for (; copy->count < metrics->count; copy->count++)
		copy->intervals[copy->count] = metrics->intervals[copy->count];
	return 0;
}

static void add_totals_and_peaks(struct values *sum, const struct values *more)
{
	for (enum metric metric = 0; metric < N_METRICS; metric++)
		if (values_have(more, metric))
			values_set(sum, metric,
				   metric_is_total(metric)
					   ? sum->at[metric] + more->at[metric]
					   : MAX(sum->at[metric], more->at[metric]));
}

static void widen_intervals(struct metrics *metrics)
{
	metrics->interval_ns *= 2;
	for (size_t i = 1; i < metrics->count; i++) {
		const struct values narrow = TAKE(metrics->intervals[i], (struct values){ 0 });
		add_totals_and_peaks(&metrics->intervals[i / 2], &narrow);
	}
	metrics->count = howmany(metrics->count, 2);
}

int metrics_fit(struct metrics *metrics, uint64_t until_ns, size_t max_intervals)
{
	metrics->interval_ns = metrics->interval_ns ?: NS_PER_SECOND;
	while ((until_ns - 1) / metrics->interval_ns >= max_intervals)
		widen_intervals(metrics);
	size_t count = (until_ns - 1) / metrics->interval_ns + 1;
	if (ARRAY_RESERVE(metrics->intervals, metrics->capacity, count) < 0)
		return -ENOMEM;
	while (metrics->count < count)
		metrics->intervals[metrics->count++] = (struct values){ 0 };
	return 0;
}

int metrics_add_span(struct metrics *metrics, const struct values *values, uint64_t from_ns,
		     uint64_t until_ns)
{
	metrics_add(&metrics->whole, values);
	add_totals_and_peaks(&metrics->peaks, values);
	until_ns = MAX(until_ns, from_ns + 1);
	if (metrics_fit(metrics, until_ns, METRICS_MAX_INTERVALS) < 0)
		return -ENOMEM;

	for (struct values left = *values; from_ns < until_ns;) {
		uint64_t index = from_ns / metrics->interval_ns;
		uint64_t ns = MIN(until_ns, (index + 1) * metrics->interval_ns) - from_ns;
		struct values part = left;
		for (enum metric metric = 0; metric < N_METRICS; metric++) {
			if (!metric_is_total(metric))
				continue;
			part.at[metric] =
				(unsigned __int128)left.at[metric] * ns / (until_ns - from_ns);
			left.at[metric] -= part.at[metric];
		}
		add_totals_and_peaks(&metrics->intervals[index], &part);
		from_ns += ns;
	}
	return 0;
}
