/* Throwing costs real time. */
#include "cli/analysis/rule.h"

#define MIN_CPUS 0.1
#define MIN_CPU_SHARE 0.2

static bool shows(const struct chart *chart, struct stretch step)
{
	double throwing = chart_rate(chart, SERIES_THROWING, step);
	return throwing >= MIN_CPUS &&
	       throwing >= MIN_CPU_SHARE * chart_rate(chart, SERIES_RUNNING, step);
}

static int examine(const struct chart *chart, struct finding *finding)
{
	struct stretch stretch = finding->stretch;
	finding->cost_ns = chart_sum(chart, SERIES_THROWING, stretch);
	buffer_printf(&finding->summary, "%.0f throws a second took %.0f%% of its CPU time.",
		      chart_metric_rate(chart, METRIC_THROWS, stretch) * NS_PER_SECOND,
		      100 * finding->cost_ns / chart_sum(chart, SERIES_RUNNING, stretch));
	return finding_blame(finding, chart, SERIES_EXCEPTIONS, BLAME_ALL, "the throwing");
}

const struct rule rule_exceptions = {
	"exceptions",	       "Exceptions",   MODE_EXCEPTIONS,
	.explains = KIND(CPU), .shows = shows, .examine = examine,
};
