/* The collector's pauses take a real share of the time. */
#include "cli/analysis/rule.h"

#define MIN_PAUSED_SHARE 0.2
#define GRAVE_SHARE 0.5 /* of the time, or of the bytes in one method */

static bool shows(const struct chart *chart, struct stretch step)
{
	return chart_metric_rate(chart, METRIC_GC_PAUSE_NS, step) >= MIN_PAUSED_SHARE;
}

static int examine(const struct chart *chart, struct finding *finding)
{
	struct stretch stretch = finding->stretch;
	double bytes_per_ns = chart_metric_rate(chart, METRIC_SMALL_BYTES, stretch) +
			      chart_metric_rate(chart, METRIC_LARGE_BYTES, stretch);
	finding->cost_ns = chart_metric(chart, METRIC_GC_PAUSE_NS, stretch);
	buffer_printf(
		&finding->summary,
		"The collector paused the process for %.0f%% of the time, in %.0f collections "
		"(%.0f full), as it allocated %s a second.",
		100 * MIN(chart_metric_rate(chart, METRIC_GC_PAUSE_NS, stretch), 1),
		chart_metric(chart, METRIC_COLLECTIONS, stretch),
		chart_metric(chart, METRIC_FULL_COLLECTIONS, stretch),
		size_text(bytes_per_ns * NS_PER_SECOND).text);
	int r = finding_blame(finding, chart, SERIES_ALLOCATIONS, BLAME_ALL, "the bytes");
	/* A batch job that allocates all over is only trading pauses for throughput. */
	bool matters = finding->culprit.share >= GRAVE_SHARE ||
		       chart_metric_rate(chart, METRIC_GC_PAUSE_NS, stretch) >= GRAVE_SHARE ||
		       chart_metric(chart, METRIC_REQUESTS, stretch) > 0;
	return r < 0 ? r : matters;
}

const struct rule rule_gc = {
	"gc",
	"GC",
	MODE_ALLOCATIONS,
	.explains = KIND(CPU),
	.outweighs = KIND(AWAIT) | KIND(LOCK),
	.shows = shows,
	.examine = examine,
};
