/* A trace's metrics, added up over the whole of it and over each of its equal intervals. */
#pragma once

#include "proto/event.h"

#define METRICS_MAX_INTERVALS 4096

/* Empty when zeroed. Times count from the start of the trace. */
struct metrics {
	struct values whole;	  /* the totals, and the latest levels */
	struct values peaks;	  /* of the levels */
	uint64_t interval_ns;	  /* whole seconds; doubles as the trace grows */
	struct values *intervals; /* the totals, and the peaks */
	size_t count, capacity;
};

/* These return 0 or -ENOMEM. */
void metrics_deinit(struct metrics *metrics);
/* `copy` is overwritten, and must be freed even after a failure. */
int metrics_copy(struct metrics *copy, const struct metrics *metrics);
int metrics_add_span(struct metrics *metrics, const struct values *values, uint64_t from_ns,
		     uint64_t until_ns);
/* Widens and adds intervals until they cover the time up to `until_ns`, which is not 0. */
int metrics_fit(struct metrics *metrics, uint64_t until_ns, size_t max_intervals);
