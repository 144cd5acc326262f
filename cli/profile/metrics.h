/* A trace's metrics, added up over the whole of it and over each of a few intervals. */
#pragma once

#include "proto/event.h"

#define METRICS_MAX_INTERVALS 480

/* A plain value, empty when zeroed. Times count from the start of the trace. */
struct metrics {
	struct values whole;  /* the totals, and the latest levels */
	struct values peaks;  /* of the levels */
	uint64_t interval_ns; /* whole seconds; doubles as the trace grows */
	struct values intervals[METRICS_MAX_INTERVALS]; /* the totals, and the peaks */
};

void metrics_add_span(struct metrics *metrics, const struct values *values, uint64_t from_ns,
		      uint64_t until_ns);
/* Widens the intervals until so many of them cover the time up to `until_ns`, which is not 0. */
void metrics_fit(struct metrics *metrics, uint64_t until_ns, size_t max_intervals);
