/* Threads wait long for a lock. Its holder is to blame, and not they. */
#include "cli/analysis/rule.h"

#define MIN_WAITING_THREADS 0.75
#define MIN_WAIT_RATIO 0.5 /* to the time that threads run */

static bool shows(const struct chart *chart, struct stretch step)
{
	double waiting = chart_rate(chart, SERIES_LOCKS, step);
	return waiting >= MIN_WAITING_THREADS &&
	       waiting >= MIN_WAIT_RATIO * chart_rate(chart, SERIES_RUNNING, step);
}

static void append_holder(struct buffer *out, const struct culprit *holder)
{
	if (!holder->frame || !holder->thread) {
		buffer_puts(out,
			    " No method of the application was seen to hold the lock for long.");
		return;
	}
	buffer_printf(out, " For %.0f%% of that it was held in ", 100 * holder->share);
	culprit_append(out, holder);
	buffer_puts(out, ", chiefly by ");
	thread_append(out, holder->thread->name, holder->thread->tid);
	buffer_printf(out, ", which was %s.", profile_activity_name(holder->activity));
}

static int examine(const struct chart *chart, struct finding *finding)
{
	struct stretch stretch = finding->stretch;
	struct culprit waiter, *holder = &finding->culprit;
	if (culprit_find(&waiter, chart, SERIES_LOCKS, stretch, BLAME_ALL) < 0 ||
	    culprit_find(holder, chart, SERIES_HOLDERS, stretch, BLAME_ALL) < 0)
		return -ENOMEM;
	finding->cost_ns = chart_sum(chart, SERIES_LOCKS, stretch);
	buffer_printf(&finding->summary, "Threads waited %s in all for a lock, %.1f at a time",
		      duration_text(finding->cost_ns).text,
		      chart_rate(chart, SERIES_LOCKS, stretch));
	culprit_append(&finding->summary, &(struct culprit){ .endpoint = waiter.endpoint });
	buffer_u8(&finding->summary, '.');
	append_holder(&finding->summary, holder);
	holder->endpoint = waiter.endpoint ?: holder->endpoint;
	return 1;
}

const struct rule rule_lock = {
	"lock",		"Lock",
	MODE_HOLDERS,	.outweighs = KIND(STARVATION) | KIND(BLOCKED) | KIND(AWAIT) | KIND(CPU),
	.shows = shows, .examine = examine,
};
