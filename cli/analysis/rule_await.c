/* Requests are slow while no thread works for them. */
#include "cli/analysis/rule.h"

#include <math.h>

#define MIN_EXTRA_REQUESTS 0.75 /* that await at once */
#define MIN_RATIO 3		/* to the usual */
#define MIN_USUAL_REQUESTS 20	/* in quiet time, to tell what is usual for one */
#define SLOW_NS NS_PER_SECOND	/* for each request, whatever is usual */

/* A connection that stays open is a request too, so only a rise counts. */
static bool shows(const struct timeline *timeline, struct stretch step)
{
	double awaiting = timeline_rate(timeline, SERIES_AWAITS, step);
	double usual = timeline->usual[SERIES_AWAITS];
	return awaiting >= usual + MIN_EXTRA_REQUESTS && awaiting >= MIN_RATIO * usual;
}

static int examine(const struct timeline *timeline, struct finding *finding)
{
	struct stretch stretch = finding->stretch;
	struct quiet_time quiet = timeline_quiet_time(timeline, SERIES_AWAITS);
	double ns = timeline_sum(timeline, SERIES_AWAITS, stretch);
	double each_ns = ns / fmax(timeline_metric(timeline, METRIC_REQUESTS, stretch), 1);
	double usual_ns = quiet.amount / fmax(quiet.n_requests, 1);
	bool has_usual = quiet.n_requests >= MIN_USUAL_REQUESTS;
	/* More requests await at once when more come, too. */
	if (each_ns < (has_usual ? MIN_RATIO * usual_ns : SLOW_NS))
		return 0;
	finding->cost_ns =
		ns - timeline->usual[SERIES_AWAITS] * timeline_recorded_ns(timeline, stretch);
	buffer_printf(&finding->summary, "Requests awaited %s in all, or about %s each",
		      duration_text(ns).text, duration_text(each_ns).text);
	if (has_usual)
		buffer_printf(&finding->summary, ", against %s in quiet time",
			      duration_text(usual_ns).text);
	buffer_u8(&finding->summary, '.');
	return finding_blame(finding, timeline, SERIES_AWAITS, BLAME_EXCESS, "the extra time");
}

const struct rule rule_await = { "await", "Await", MODE_AWAITS, .shows = shows,
				 .examine = examine };
