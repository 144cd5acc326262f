/* The process uses far more CPU than it usually does. */
#include "cli/analysis/rule.h"

#define MIN_EXTRA_CPUS 0.5
#define MIN_RATIO 2
#define START_UP_NS (2 * NS_PER_SECOND) /* a rise this early had no quiet time before it */
#define START_UP_COMPILING_SHARE 0.02

static bool shows(const struct timeline *timeline, struct stretch step)
{
	double cpus = timeline_rate(timeline, SERIES_RUNNING, step) -
		      timeline_rate(timeline, SERIES_COMPILING, step);
	double usual = timeline->usual[SERIES_RUNNING];
	return cpus >= usual + MIN_EXTRA_CPUS && cpus >= MIN_RATIO * usual;
}

static void append_traffic(struct buffer *out, const struct timeline *timeline,
			   struct stretch stretch)
{
	struct quiet_time quiet = timeline_quiet_time(timeline, SERIES_RUNNING);
	double rate = timeline_metric_rate(timeline, METRIC_REQUESTS, stretch);
	if (rate > 0 && quiet.ns > 0)
		buffer_printf(out, ", with about %.0f requests a second against %.0f",
			      rate * NS_PER_SECOND, quiet.n_requests / quiet.ns * NS_PER_SECOND);
}

static bool is_start_up(const struct timeline *timeline, struct stretch stretch)
{
	struct stretch before = { 0, stretch.first }, onset = { 0, stretch.first + 1 };
	return timeline_recorded_ns(timeline, before) <= START_UP_NS &&
	       timeline_sum(timeline, SERIES_COMPILING, onset) >=
		       START_UP_COMPILING_SHARE * timeline_sum(timeline, SERIES_RUNNING, onset);
}

static int examine(const struct timeline *timeline, struct finding *finding)
{
	struct stretch stretch = finding->stretch;
	double cpus = timeline_rate(timeline, SERIES_RUNNING, stretch);
	double usual = timeline->usual[SERIES_RUNNING];
	if (is_start_up(timeline, stretch))
		return 0;
	finding->cost_ns = (cpus - usual) * timeline_recorded_ns(timeline, stretch);
	buffer_printf(&finding->summary, "It used %.2f CPUs against its usual %.2f", cpus, usual);
	append_traffic(&finding->summary, timeline, stretch);
	buffer_u8(&finding->summary, '.');
	return finding_blame(finding, timeline, SERIES_RUNNING, BLAME_EXCESS, "the extra time");
}

const struct rule rule_cpu = {
	"cpu", "CPU", MODE_CPU, .outweighs = KIND(AWAIT), .shows = shows, .examine = examine,
};
