/* Requests hold their threads in synchronous I/O or in sleeps. */
#include "cli/analysis/rule.h"

#define MIN_BLOCKED_THREADS 0.75
#define MIN_BLOCKED_RATIO 1 /* to the time that threads run */

static bool shows(const struct chart *chart, struct stretch step)
{
	double blocked = chart_rate(chart, SERIES_REQUESTS_BLOCKED, step);
	return blocked >= MIN_BLOCKED_THREADS &&
	       blocked >= MIN_BLOCKED_RATIO * chart_rate(chart, SERIES_RUNNING, step);
}

static int examine(const struct chart *chart, struct finding *finding)
{
	finding->cost_ns = chart_sum(chart, SERIES_REQUESTS_BLOCKED, finding->stretch);
	buffer_printf(&finding->summary,
		      "Requests kept their threads blocked for %s in all, %.1f at a time.",
		      duration_text(finding->cost_ns).text,
		      chart_rate(chart, SERIES_REQUESTS_BLOCKED, finding->stretch));
	return finding_blame(finding, chart, SERIES_REQUESTS_BLOCKED, BLAME_ALL, "the blocking");
}

const struct rule rule_blocked = {
	"blocked",	"Blocked",	    MODE_WALL, .outweighs = KIND(AWAIT),
	.shows = shows, .examine = examine,
};
