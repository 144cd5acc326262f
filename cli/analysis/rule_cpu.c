/* The process uses far more CPU than it usually does, or all that the host has. */
#include "cli/analysis/rule.h"

#define MIN_EXTRA_CPUS 0.5
#define MIN_RATIO 2
#define LIMIT_SHARE 0.9 /* of the host's CPUs */
#define MIN_LIMIT_NS (5 * NS_PER_SECOND)
#define MIN_BACKLOG 1 /* for each CPU: threads that wait for one, and queued work */
#define START_UP_NS (2 * NS_PER_SECOND) /* a rise this early had no quiet time before it */
#define START_UP_COMPILING_SHARE 0.02

static double cpus_without_jit(const struct chart *chart, struct stretch stretch)
{
	return chart_rate(chart, SERIES_RUNNING, stretch) -
	       chart_rate(chart, SERIES_COMPILING, stretch);
}

/* A batch job is meant to use every CPU, so this is only of a service whose work piles up. */
static bool is_at_limit(const struct chart *chart, struct stretch stretch)
{
	double n_cpus = chart->profile->facts.n_cpus;
	double backlog = chart_rate(chart, SERIES_RUNNABLE, stretch) +
			 chart_metric(chart, METRIC_QUEUED_WORK, stretch);
	return n_cpus > 0 && cpus_without_jit(chart, stretch) >= LIMIT_SHARE * n_cpus &&
	       backlog >= MIN_BACKLOG * n_cpus && chart_metric(chart, METRIC_REQUESTS, stretch) > 0;
}

static bool is_above_usual(const struct chart *chart, struct stretch step)
{
	double cpus = cpus_without_jit(chart, step);
	double usual = chart->usual[SERIES_RUNNING];
	return cpus >= usual + MIN_EXTRA_CPUS && cpus >= MIN_RATIO * usual;
}

static bool shows(const struct chart *chart, struct stretch step)
{
	return is_above_usual(chart, step) || is_at_limit(chart, step);
}

/* With no quiet time to hold it against, only a method that takes much of it is worth a finding. */
static int examine_limit(const struct chart *chart, struct finding *finding)
{
	if (chart_recorded_ns(chart, finding->stretch) < MIN_LIMIT_NS)
		return 0;
	finding->cost_ns = chart_sum(chart, SERIES_RUNNABLE, finding->stretch);
	buffer_printf(&finding->summary,
		      "It used %.2f of the host's %u CPUs, and its work had to wait for them.",
		      chart_rate(chart, SERIES_RUNNING, finding->stretch),
		      chart->profile->facts.n_cpus);
	int r = finding_blame(finding, chart, SERIES_RUNNING, BLAME_ALL, "the CPU time");
	return r < 0 ? r : finding->culprit.frame != NULL;
}

static void append_traffic(struct buffer *out, const struct chart *chart, struct stretch stretch)
{
	struct quiet_time quiet = chart_quiet_time(chart, SERIES_RUNNING, chart_whole(chart));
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

static bool has_rise(const struct chart *chart, struct stretch stretch)
{
	for (size_t step = stretch.first; step < stretch.end; step++)
		if (is_above_usual(chart, stretch_of_step(step)))
			return true;
	return false;
}

static int examine(const struct chart *chart, struct finding *finding)
{
	struct stretch stretch = finding->stretch;
	double cpus = chart_rate(chart, SERIES_RUNNING, stretch);
	double usual = chart->usual[SERIES_RUNNING];
	if (!has_rise(chart, stretch))
		return examine_limit(chart, finding);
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
