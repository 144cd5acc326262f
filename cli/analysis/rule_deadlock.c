/* Threads wait for each other's locks. */
#include "cli/analysis/rule.h"
#include "cli/io/json.h"
#include "cli/profile/places.h"

#define MIN_THREADS 1

static bool shows(const struct chart *chart, struct stretch step)
{
	return chart_rate(chart, SERIES_DEADLOCKS, step) >= MIN_THREADS;
}

static int examine(const struct chart *chart, struct finding *finding)
{
	struct buffer *summary = &finding->summary;
	finding->cost_ns = chart_sum(chart, SERIES_LOCKS, finding->stretch);
	buffer_puts(summary, "These threads wait for each other");
	size_t i;
	json_t *place;
	json_array_foreach(field(chart->profile->causes, "deadlocks.places"), i, place) {
		buffer_puts(summary, i ? "; " : ": ");
		thread_append(summary, field_text(place, "thread"), field_count(place, "tid"));
		buffer_puts(summary, " in ");
		place_append(summary, place);
	}
	buffer_u8(summary, '.');
	return culprit_find(&finding->culprit, chart, SERIES_DEADLOCKS, finding->stretch, BLAME_ALL)
		       ?: 1;
}

const struct rule rule_deadlock = {
	"deadlock",
	"Deadlock",
	MODE_DEADLOCKS,
	.explains = KIND(LOCK),
	.outweighs = KIND(STARVATION) | KIND(BLOCKED) | KIND(AWAIT),
	.shows = shows,
	.examine = examine,
};
