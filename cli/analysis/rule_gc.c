/* The collector's pauses take a real share of the time. */
#include "cli/analysis/rule.h"

#define MIN_PAUSED_SHARE 0.2

static bool shows(const struct timeline *timeline, struct stretch step)
{
	return timeline_metric_rate(timeline, METRIC_GC_PAUSE_NS, step) >= MIN_PAUSED_SHARE;
}

static int examine(const struct timeline *timeline, struct finding *finding)
{
	struct stretch stretch = finding->stretch;
	double bytes_per_ns = timeline_metric_rate(timeline, METRIC_SMALL_BYTES, stretch) +
			      timeline_metric_rate(timeline, METRIC_LARGE_BYTES, stretch);
	finding->cost_ns = timeline_metric(timeline, METRIC_GC_PAUSE_NS, stretch);
	buffer_printf(
		&finding->summary,
		"The collector paused the process for %.0f%% of the time, in %.0f collections "
		"(%.0f full), as it allocated %s a second.",
		100 * MIN(timeline_metric_rate(timeline, METRIC_GC_PAUSE_NS, stretch), 1),
		timeline_metric(timeline, METRIC_COLLECTIONS, stretch),
		timeline_metric(timeline, METRIC_FULL_COLLECTIONS, stretch),
		size_text(bytes_per_ns * NS_PER_SECOND).text);
	return finding_blame(finding, timeline, SERIES_ALLOCATIONS, BLAME_ALL, "the bytes");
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
