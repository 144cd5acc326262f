/* Holds the cost of sampling under a budget, by keeping only one tick in `skip`. */
#pragma once

#include <stdint.h>

#define GOVERNOR_MAX_SKIP 10000

struct governor {
	double budget; /* like every cost here, a share of the whole machine */
	unsigned skip; /* 1 to GOVERNOR_MAX_SKIP */
	double cost;   /* over the last window */

	double full_rate_cost; /* smoothed */
	uint64_t window_start_ns, spent_at_start_ns;
};

/* `spent_ns` is a running total of CPU time, divided by the number of CPUs. */
void governor_init(struct governor *governor, double budget, uint64_t now_ns, uint64_t spent_ns);
/* May be called at any rate, with a clock that stands still or jumps. */
void governor_update(struct governor *governor, uint64_t now_ns, uint64_t spent_ns);
