/*
 * Holds the cost of sampling under a budget, by slowing the timers to one tick in `skip`.
 *
 * The governor estimates what a tick costs, which depends on how fast the timers are asked to run.
 * Sessions change that rate as they come and go, so it keeps one estimate for each power of two of
 * the interval. An estimate outlives the sessions that it was measured with, and only fades with
 * time. No pattern of opening and closing sessions can therefore keep the governor from learning.
 *
 * Every cost is a share of the whole machine. `spent_ns` is a running total of CPU time, divided by
 * the number of CPUs.
 */
#pragma once

#include <stdint.h>

#define GOVERNOR_MAX_SKIP 10000

struct cost_window {
	uint64_t elapsed_ns;
	double spent;
};

struct tick_estimate {
	double cost_ns;		   /* smoothed */
	struct cost_window window; /* `spent` is in nanoseconds times the timers' interval */
	uint64_t last_used_ns;
};

/* Starts zeroed, with a call of governor_set(). */
struct governor {
	double budget;
	uint64_t interval_ns; /* that is asked for, or 0 while nothing is sampled */
	unsigned skip;	      /* 1 to GOVERNOR_MAX_SKIP */
	double cost, upkeep;  /* over the last window, at whatever rates were in force */

	uint64_t last_ns, last_spent_ns;
	uint64_t warm_up_repaid_ns; /* when the allowance for warm-ups is whole again */
	struct cost_window window, upkeep_window; /* `spent` is in nanoseconds */
	struct tick_estimate estimates[64];	  /* by the logarithm of the interval */
};

void governor_set(struct governor *governor, uint64_t interval_ns, double budget, uint64_t now_ns,
		  uint64_t spent_ns);
/*
 * Adds time that fewer ticks would not reduce. It shows in `upkeep`, but has no say in `skip`:
 * once it passed the budget, no tick would be left.
 */
void governor_add_upkeep(struct governor *governor, uint64_t upkeep_ns);
/*
 * Returns how much of the CPU time that filled new targets' caches may count as upkeep. The host
 * has one allowance for it, so that a stream of short-lived processes cannot escape the budget.
 */
uint64_t governor_excuse_warm_up(struct governor *governor, uint64_t now_ns, uint64_t warm_up_ns);
/* May be called at any rate, with a clock that stands still or jumps. */
void governor_update(struct governor *governor, uint64_t now_ns, uint64_t spent_ns);
