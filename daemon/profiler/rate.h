/*
 * Decides how fast the timers run and how often each target is sampled: as fast as the most
 * demanding subscription asks, slowed by the governor.
 */
#pragma once

#include "daemon/profiler/governor.h"
#include "daemon/profiler/lifecycle.h"

/* Set `targets` and zero the rest. */
struct rate_control {
	struct target_set *targets;
	double record_budget, session_budget; /* as in struct profiler_settings */
	struct demand demand;		      /* of all targets together */
	struct governor governor;
	bool said_throttled;
};

/* Call it after every change of a target's demand, or of the budgets. */
void rate_control_apply(struct rate_control *control);
/* Lets the governor see what sampling has cost, and applies its verdict. */
void rate_control_govern(struct rate_control *control);
