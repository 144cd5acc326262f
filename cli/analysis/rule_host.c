/* Threads wait for a CPU, though the process itself leaves CPUs free. */
#include "cli/analysis/rule.h"

#define MIN_WAITING_THREADS 0.35
#define MIN_WAIT_RATIO 0.6 /* to the time that they run */
/* A quiet service has few threads that could wait. Fewer do if they wait longer than they run. */
#define MIN_STARVED_THREADS 0.25
#define MAX_USED_SHARE 0.4 /* of the host's CPUs */

static bool shows(const struct chart *chart, struct stretch step)
{
	double waiting = chart_rate(chart, SERIES_RUNNABLE, step);
	double running = chart_rate(chart, SERIES_RUNNING, step);
	return waiting >= (waiting > running ? MIN_STARVED_THREADS : MIN_WAITING_THREADS) &&
	       waiting >= MIN_WAIT_RATIO * running &&
	       running <= MAX_USED_SHARE * chart->profile->facts.n_cpus;
}

static int examine(const struct chart *chart, struct finding *finding)
{
	finding->cost_ns = chart_sum(chart, SERIES_RUNNABLE, finding->stretch);
	finding->culprit.n_samples =
		whole_amount(finding->cost_ns / (double)MAX(chart->profile->facts.interval_ns, 1));
	buffer_printf(&finding->summary,
		      "Threads waited %s for a CPU, while the process got %.2f of the host's %u. "
		      "Others took the rest, unless it is pinned to a few.",
		      duration_text(finding->cost_ns).text,
		      chart_rate(chart, SERIES_RUNNING, finding->stretch),
		      chart->profile->facts.n_cpus);
	return 1;
}

const struct rule rule_host = {
	"host",		"Busy host",
	MODE_WALL,	.outweighs = KIND(LOCK) | KIND(GC) | KIND(AWAIT) | KIND(CPU),
	.shows = shows, .examine = examine,
};
