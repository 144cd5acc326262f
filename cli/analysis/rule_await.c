/* Requests are slow while no thread works for them. */
#include "cli/analysis/rule.h"

#include <math.h>

#define MIN_EXTRA_REQUESTS 0.75 /* that await at once */
#define MIN_RATIO 3		/* to the usual */
#define MIN_USUAL_REQUESTS 20	/* in quiet time, to tell what is usual for one */
#define MAX_RATE_SHARE 0.7	/* of the requests a second before */
#define STEPS_BEFORE 5
#define MAX_START_NS (30 * NS_PER_SECOND) /* until a new service has its first requests */
#define SLOW_NS NS_PER_SECOND		  /* for each request, whatever is usual */

/* A connection that stays open is a request too, so only a rise counts. */
static bool shows(const struct chart *chart, struct stretch step)
{
	double awaiting = chart_rate(chart, SERIES_AWAITS, step);
	double usual = chart->usual[SERIES_AWAITS];
	return awaiting >= usual + MIN_EXTRA_REQUESTS && awaiting >= MIN_RATIO * usual;
}

/*
 * Slow requests pile up, or else their callers send fewer than just before. With neither, the rise
 * is only that of finding the await of a request that was in flight all along.
 */
static bool has_an_effect(const struct chart *chart, struct stretch stretch)
{
	const struct stretch before = { stretch.first - MIN(STEPS_BEFORE, stretch.first),
					stretch.first };
	return chart_rate(chart, SERIES_IN_FLIGHT, stretch) >=
		       chart->usual[SERIES_IN_FLIGHT] + MIN_EXTRA_REQUESTS / 2 ||
	       chart_metric_rate(chart, METRIC_REQUESTS, stretch) <
		       MAX_RATE_SHARE * chart_metric_rate(chart, METRIC_REQUESTS, before);
}

/* One long poll that was open from the start, and then ends, has not risen above anything. */
static bool is_one_old_request(const struct chart *chart, struct stretch stretch)
{
	const struct stretch before = { 0, stretch.first };
	return chart_quiet_time(chart, SERIES_AWAITS, before).n_requests < MIN_USUAL_REQUESTS &&
	       chart_quiet_time(chart, SERIES_IN_FLIGHT, before).ns < MAX_START_NS &&
	       chart_rate(chart, SERIES_AWAITS, stretch) <
		       chart->usual[SERIES_AWAITS] + 2 * MIN_EXTRA_REQUESTS;
}

static int examine(const struct chart *chart, struct finding *finding)
{
	struct stretch stretch = finding->stretch;
	struct quiet_time quiet = chart_quiet_time(chart, SERIES_AWAITS, chart_whole(chart));
	double ns = chart_sum(chart, SERIES_AWAITS, stretch);
	double each_ns = ns / fmax(chart_metric(chart, METRIC_REQUESTS, stretch), 1);
	double usual_ns = quiet.amount / fmax(quiet.n_requests, 1);
	bool has_usual = quiet.n_requests >= MIN_USUAL_REQUESTS;
	/* More requests await at once when more come, too. */
	if (each_ns < (has_usual ? MIN_RATIO * usual_ns : SLOW_NS) ||
	    !has_an_effect(chart, stretch) || is_one_old_request(chart, stretch))
		return 0;
	finding->cost_ns = ns - chart->usual[SERIES_AWAITS] * chart_recorded_ns(chart, stretch);
	buffer_printf(&finding->summary, "Requests awaited %s in all, or about %s each",
		      duration_text(ns).text, duration_text(each_ns).text);
	if (has_usual)
		buffer_printf(&finding->summary, ", against %s in quiet time",
			      duration_text(usual_ns).text);
	buffer_u8(&finding->summary, '.');
	return finding_blame(finding, chart, SERIES_AWAITS, BLAME_EXCESS, "the extra time");
}

const struct rule rule_await = { "await", "Await", MODE_AWAITS, .shows = shows,
				 .examine = examine };
