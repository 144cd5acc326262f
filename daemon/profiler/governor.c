#include "daemon/profiler/governor.h"

#include "base/cleanup.h"
#include "base/clock.h"

#include <math.h>
#include <stdbool.h>

#define WINDOW_NS (500 * NS_PER_MS)
/* Slow to rise, so that filling the caches of a new target does not cost a session its rate. */
#define WEIGHT_RISING 0.1
#define WEIGHT_FALLING 0.4
/* Each change of rate costs a tick or two, so a faster one must fit with room to spare. */
#define HEADROOM 1.1

void governor_init(struct governor *governor, double budget, uint64_t now_ns, uint64_t spent_ns)
{
	*governor = (struct governor){
		.budget = budget,
		.skip = 1,
		.window_start_ns = now_ns,
		.spent_at_start_ns = spent_ns,
	};
}

static unsigned skip_for(double cost, double budget)
{
	return (unsigned)fmin(fmax(ceil(cost / budget), 1), GOVERNOR_MAX_SKIP);
}

void governor_update(struct governor *governor, uint64_t now_ns, uint64_t spent_ns)
{
	bool went_back =
		now_ns < governor->window_start_ns || spent_ns < governor->spent_at_start_ns;
	uint64_t elapsed_ns = now_ns - governor->window_start_ns;
	if (!went_back && elapsed_ns < WINDOW_NS)
		return;
	uint64_t window_spent_ns = spent_ns - governor->spent_at_start_ns;
	governor->window_start_ns = now_ns;
	governor->spent_at_start_ns = spent_ns;
	if (went_back)
		return;

	/* A clock that stood still makes the cost look larger than the machine. */
	governor->cost = fmin((double)window_spent_ns / (double)elapsed_ns, 1);
	double change = governor->cost * governor->skip - governor->full_rate_cost;
	governor->full_rate_cost += change * (change > 0 ? WEIGHT_RISING : WEIGHT_FALLING);

	unsigned least = skip_for(governor->full_rate_cost, governor->budget);
	unsigned most = skip_for(governor->full_rate_cost * HEADROOM, governor->budget);
	governor->skip = MIN(MAX(governor->skip, least), most);
}
