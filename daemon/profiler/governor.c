#include "daemon/profiler/governor.h"

#include "base/cleanup.h"
#include "base/clock.h"

#include <math.h>
#include <stdbool.h>

#define WINDOW_NS (500 * NS_PER_MS)
/* The estimate rises slowly, so that filling a new target's caches does not slow its session. */
#define WEIGHT_RISING 0.1
#define WEIGHT_FALLING 0.4
/* The targets' load changes, so an estimate halves for each such time that it goes unused. */
#define HALF_LIFE_NS (30 * NS_PER_SECOND)
/* Each change of rate loses a tick or two, so a faster rate must fit with room to spare. */
#define HEADROOM 1.1
/* The allowance holds the warm-ups of 100 targets, and refills by 0.5% of one CPU. */
#define WARM_UP_ALLOWANCE_NS (2 * NS_PER_SECOND)
#define WARM_UP_REPAY_FACTOR 200

static struct tick_estimate *current_estimate(struct governor *governor)
{
	return &governor->estimates[63 - __builtin_clzll(governor->interval_ns)];
}

static unsigned skip_for(double cost, double budget)
{
	return (unsigned)fmin(fmax(ceil(cost / budget), 1), GOVERNOR_MAX_SKIP);
}

static void choose_skip(struct governor *governor)
{
	double full_rate_cost = current_estimate(governor)->cost_ns / (double)governor->interval_ns;
	unsigned least = skip_for(full_rate_cost, governor->budget);
	unsigned most = skip_for(full_rate_cost * HEADROOM, governor->budget);
	governor->skip = MIN(MAX(governor->skip, least), most);
}

/* Returns whether the window is full. It then gives its average, and starts again. */
static bool fill_window(struct cost_window *window, uint64_t elapsed_ns, double spent,
			double *average)
{
	window->elapsed_ns += elapsed_ns;
	window->spent += spent;
	if (window->elapsed_ns < WINDOW_NS)
		return false;
	*average = window->spent / (double)window->elapsed_ns;
	*window = (struct cost_window){ 0 };
	return true;
}

void governor_add_upkeep(struct governor *governor, uint64_t upkeep_ns)
{
	if (governor->interval_ns)
		governor->upkeep_window.spent += (double)upkeep_ns;
}

uint64_t governor_excuse_warm_up(struct governor *governor, uint64_t now_ns, uint64_t warm_up_ns)
{
	uint64_t repaid_ns = MAX(governor->warm_up_repaid_ns, now_ns);
	uint64_t owed_ns = MIN((repaid_ns - now_ns) / WARM_UP_REPAY_FACTOR, WARM_UP_ALLOWANCE_NS);
	uint64_t excused_ns = MIN(warm_up_ns, WARM_UP_ALLOWANCE_NS - owed_ns);
	governor->warm_up_repaid_ns = repaid_ns + excused_ns * WARM_UP_REPAY_FACTOR;
	return excused_ns;
}

void governor_update(struct governor *governor, uint64_t now_ns, uint64_t spent_ns)
{
	uint64_t last_ns = TAKE(governor->last_ns, now_ns);
	uint64_t last_spent_ns = TAKE(governor->last_spent_ns, spent_ns);
	if (!governor->interval_ns || now_ns < last_ns || spent_ns < last_spent_ns)
		return;
	struct tick_estimate *estimate = current_estimate(governor);
	double timer_interval_ns = (double)governor->interval_ns * governor->skip;
	double spent = (double)(spent_ns - last_spent_ns), average;
	estimate->last_used_ns = now_ns;

	/* A clock that stood still would make the cost look larger than the whole machine. */
	if (fill_window(&governor->window, now_ns - last_ns, spent, &average))
		governor->cost = fmin(average, 1);
	if (fill_window(&governor->upkeep_window, now_ns - last_ns, 0, &average))
		governor->upkeep = fmin(average, 1);
	if (fill_window(&estimate->window, now_ns - last_ns, spent * timer_interval_ns, &average)) {
		double change = fmin(average, timer_interval_ns) - estimate->cost_ns;
		estimate->cost_ns += change * (change > 0 ? WEIGHT_RISING : WEIGHT_FALLING);
		choose_skip(governor);
	}
}

void governor_set(struct governor *governor, uint64_t interval_ns, double budget, uint64_t now_ns,
		  uint64_t spent_ns)
{
	if (governor->skip && interval_ns == governor->interval_ns && budget == governor->budget)
		return;
	governor_update(governor, now_ns, spent_ns);
	governor->interval_ns = interval_ns;
	governor->budget = budget;
	governor->skip = 1;
	if (!interval_ns) {
		governor->cost = governor->upkeep = 0;
		return;
	}
	struct tick_estimate *estimate = current_estimate(governor);
	uint64_t unused_ns = now_ns - MIN(estimate->last_used_ns, now_ns);
	estimate->cost_ns *= exp2(-floor((double)unused_ns / HALF_LIFE_NS));
	estimate->last_used_ns = now_ns;
	choose_skip(governor);
}
