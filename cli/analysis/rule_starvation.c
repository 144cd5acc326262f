/* The pool's threads are blocked, and work queues up behind them. */
#include "cli/analysis/rule.h"

#define MIN_BLOCKED_THREADS 1
#define MIN_BLOCKED_SHARE 0.6 /* of the pool's threads */
#define MIN_QUEUED 2

static bool shows(const struct chart *chart, struct stretch step)
{
	double blocked = chart_rate(chart, SERIES_POOL_BLOCKED, step);
	return blocked >= MIN_BLOCKED_THREADS &&
	       blocked >= MIN_BLOCKED_SHARE * chart_metric(chart, METRIC_POOL_THREADS, step) &&
	       chart_metric(chart, METRIC_QUEUED_WORK, step) >= MIN_QUEUED;
}

static int examine(const struct chart *chart, struct finding *finding)
{
	struct stretch stretch = finding->stretch;
	finding->cost_ns = chart_sum(chart, SERIES_POOL_BLOCKED, stretch);
	buffer_printf(&finding->summary,
		      "The thread pool had %.0f threads blocked on average, and up to %.0f work "
		      "items queued behind them.",
		      chart_rate(chart, SERIES_POOL_BLOCKED, stretch),
		      chart_metric(chart, METRIC_QUEUED_WORK, stretch));
	return finding_blame(finding, chart, SERIES_POOL_BLOCKED, BLAME_ALL, "the blocking");
}

const struct rule rule_starvation = {
	"starvation",	"Starvation",	    MODE_WALL, .explains = KIND(BLOCKED) | KIND(AWAIT),
	.shows = shows, .examine = examine,
};
