/* A profile as a few series over equal steps of time. Rules and comparisons read only this. */
#pragma once

#include "base/clock.h"
#include "cli/profile/profile.h"

#define CHART_MAX_STEPS METRICS_MAX_INTERVALS

/* A state may count in several. The first ones are of threads' time. */
enum series {
	SERIES_THREADS,
	SERIES_RUNNING,
	SERIES_RUNNABLE, /* with work to do, other than the JIT's */
	SERIES_COMPILING,
	SERIES_THROWING,
	SERIES_REQUESTS_BLOCKED, /* this and the next leave out waits for locks and the collector */
	SERIES_POOL_BLOCKED,
	SERIES_LOCKS,
	SERIES_HOLDERS,
	SERIES_DEADLOCKS,
	SERIES_AWAITS,	  /* of requests alone */
	SERIES_IN_FLIGHT, /* those, and the requests whose await was not found */
	SERIES_ALLOCATIONS,
	SERIES_EXCEPTIONS,
	SERIES_GROWTH,
	SERIES_CRASH,
	N_SERIES,
};

/* What the stack that ends in a node has. Each frame may be NULL. */
struct stack_traits {
	const struct profile_frame *own; /* the application's innermost */
	const struct profile_frame *endpoint, *subject;
	bool is_paused, is_throwing, is_compiling, is_pool_work, is_lock_wait;
	bool is_yielding; /* it gave its CPU up by choice, as a thread that spins for work does */
	bool lacks_await; /* it is of a request that may well be on a thread, or only waits for one
			   */
};

/* The steps [first, end). */
struct stretch {
	size_t first, end;
};

struct chart {
	const struct profile *profile;
	struct stack_traits *traits; /* by node */
	uint32_t *series_bits;	     /* by state: those that it counts in */
	struct metrics metrics;	     /* an interval for each step */
	uint64_t step_ns;
	size_t n_steps;
	double amounts[N_SERIES][CHART_MAX_STEPS];
	double usual[N_SERIES]; /* the rate that a quarter of the recorded steps are below */
	bool is_stalled[CHART_MAX_STEPS]; /* by some other trouble, and so no measure of awaits */
};

/* The profile needs a timeline, and stacks that start with their endpoints. 0 or -ENOMEM. */
int chart_new(struct chart **out, const struct profile *profile);
void chart_free(struct chart *chart);
DEFINE_CLEANUP(struct chart *, chart_free)
/* Leaves the stretch out of what is usual for requests, unless too little would remain. */
void chart_mark_stalled(struct chart *chart, struct stretch stretch);

static inline struct stretch chart_whole(const struct chart *chart)
{
	return (struct stretch){ 0, chart->n_steps };
}

static inline struct stretch stretch_of_step(size_t step)
{
	return (struct stretch){ step, step + 1 };
}

static inline const struct stack_traits *chart_traits(const struct chart *chart, uint32_t state)
{
	return &chart->traits[chart->profile->states[state].node];
}

/* A trace can hold any number, so a sum may be past what an integer takes. */
static inline uint64_t whole_amount(double amount)
{
	return amount > 0 ? (uint64_t)MIN(amount, (double)EVENT_VALUE_MAX) : 0;
}

static inline bool chart_counts(const struct chart *chart, uint32_t state, enum series series)
{
	return chart->series_bits[state] >> series & 1;
}

/* When a step starts, in nanoseconds since 1970. That of `n_steps` is the profile's end. */
uint64_t chart_moment(const struct chart *chart, size_t step);
/* How much of the stretch was recorded, to the nearest step. */
double chart_recorded_ns(const struct chart *chart, struct stretch stretch);
/* The part of a cell's amount that falls in the stretch. */
double chart_part(const struct chart *chart, const struct profile_weight *cell,
		  struct stretch stretch);

double chart_sum(const struct chart *chart, enum series series, struct stretch stretch);
/* For each recorded nanosecond. The rate of a time is thus a number of threads or requests. */
double chart_rate(const struct chart *chart, enum series series, struct stretch stretch);
/* Whether a step was recorded, with about the usual rate or less. */
bool chart_is_quiet(const struct chart *chart, enum series series, size_t step);

/* The sums over those steps of a stretch in which a series is quiet. */
struct quiet_time {
	double ns, amount, n_requests;
};

struct quiet_time chart_quiet_time(const struct chart *chart, enum series series,
				   struct stretch stretch);

/* The sum of a total, or the peak of a level. 0 if it is not known. */
double chart_metric(const struct chart *chart, enum metric metric, struct stretch stretch);
double chart_metric_rate(const struct chart *chart, enum metric metric, struct stretch stretch);
