/* The cgroup's CPU quota holds the process back. */
#include "cli/analysis/rule.h"

#define MIN_THROTTLED_SHARE 0.2
#define MIN_QUOTA_SHARE 0.5 /* with less, other processes of the cgroup use the quota up */

static bool shows(const struct chart *chart, struct stretch step)
{
	return chart_metric_rate(chart, METRIC_THROTTLED_NS, step) >= MIN_THROTTLED_SHARE;
}

static int examine(const struct chart *chart, struct finding *finding)
{
	struct stretch stretch = finding->stretch;
	double quota = chart_metric(chart, METRIC_QUOTA_MILLICORES, stretch) / 1000;
	double used = chart_rate(chart, SERIES_RUNNING, stretch);
	finding->cost_ns = chart_sum(chart, SERIES_RUNNABLE, stretch);
	buffer_printf(&finding->summary,
		      "The cgroup's quota of %g CPUs ran out in %.0f of %.0f periods, and threads "
		      "waited %s for a CPU.",
		      quota, chart_metric(chart, METRIC_THROTTLED_PERIODS, stretch),
		      chart_metric(chart, METRIC_QUOTA_PERIODS, stretch),
		      duration_text(finding->cost_ns).text);
	if (used >= MIN_QUOTA_SHARE * quota)
		return finding_blame(finding, chart, SERIES_RUNNING, BLAME_ALL, "the CPU time");
	buffer_printf(&finding->summary, " This process used only %.2f CPUs of it.", used);
	return 1;
}

const struct rule rule_throttling = {
	"throttling",
	"Throttled",
	MODE_CPU,
	.explains = KIND(HOST) | KIND(CPU) | KIND(GC) | KIND(EXCEPTIONS),
	.outweighs = KIND(LOCK) | KIND(STARVATION) | KIND(AWAIT),
	.shows = shows,
	.examine = examine,
};
