/* The process uses far more CPU than it usually does. */
#include "cli/analysis/rule.h"

#define MIN_EXTRA_CPUS 0.5
#define MIN_RATIO 2
#define START_UP_NS (2 * NS_PER_SECOND) /* a rise this early had no quiet time before it */
#define START_UP_COMPILING_SHARE 0.02

static bool shows(const struct chart *chart, struct stretch step)
{
	double cpus =
		chart_rate(chart, SERIES_RUNNING, step) - chart_rate(chart, SERIES_COMPILING, step);
	double usual = chart->usual[SERIES_RUNNING];
	return cpus >= usual + MIN_EXTRA_CPUS && cpus >= MIN_RATIO * usual;
}

static void append_traffic(struct buffer *out, const struct chart *chart, struct stretch stretch)
{
	struct quiet_time quiet = chart_quiet_time(chart, SERIES_RUNNING);
	double rate = chart_metric_rate(chart, METRIC_REQUESTS, stretch);
	if (rate > 0 && quiet.ns > 0)
		buffer_printf(out, ", with about %.0f requests a second against %.0f",
			      rate * NS_PER_SECOND, quiet.n_requests / quiet.ns * NS_PER_SECOND);
}

static bool is_start_up(const struct chart *chart, struct stretch stretch)
{
	struct stretch before = { 0, stretch.first }, onset = { 0, stretch.first + 1 };
	return chart_recorded_ns(chart, before) <= START_UP_NS &&
	       chart_sum(chart, SERIES_COMPILING, onset) >=
		       START_UP_COMPILING_SHARE * chart_sum(chart, SERIES_RUNNING, onset);
}

static int examine(const struct chart *chart, struct finding *finding)
{
	struct stretch stretch = finding->stretch;
	double cpus = chart_rate(chart, SERIES_RUNNING, stretch);
	double usual = chart->usual[SERIES_RUNNING];
	if (is_start_up(chart, stretch))
		return 0;
	finding->cost_ns = (cpus - usual) * chart_recorded_ns(chart, stretch);
	buffer_printf(&finding->summary, "It used %.2f CPUs against its usual %.2f", cpus, usual);
	append_traffic(&finding->summary, chart, stretch);
	buffer_u8(&finding->summary, '.');
	return finding_blame(finding, chart, SERIES_RUNNING, BLAME_EXCESS, "the extra time");
}

const struct rule rule_cpu = {
	"cpu", "CPU", MODE_CPU, .outweighs = KIND(AWAIT), .shows = shows, .examine = examine,
};
