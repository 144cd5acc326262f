/* The process crashed, or was killed. */
#include "cli/analysis/rule.h"

static int examine(const struct chart *chart, struct finding *finding)
{
	const struct profile_facts *facts = &chart->profile->facts;
	struct buffer *summary = &finding->summary;
	if (facts->n_abnormal_exits == 0)
		return 0;
	if (culprit_find(&finding->culprit, chart, SERIES_CRASH, finding->stretch, BLAME_ALL) < 0)
		return -ENOMEM;
	buffer_printf(summary, "It %s", ending_describe(facts->ending).text);
	double limit = chart_metric(chart, METRIC_MEMORY_LIMIT_BYTES, finding->stretch);
	if (facts->ending.cause == EXIT_CAUSE_OUT_OF_MEMORY && limit > 0)
		buffer_printf(summary, ", under its cgroup's limit of %s", size_text(limit).text);
	struct culprit place = finding->culprit;
	if (place.subject) {
		buffer_puts(summary, " of type ");
		marker_append(summary, TAKE_PTR(place.subject));
	}
	buffer_puts(summary, place.frame ? ", in " : "");
	culprit_append(summary, &place);
	buffer_u8(summary, '.');
	finding->stretch =
		stretch_of_step(MIN(facts->exit_ns / chart->step_ns, chart->n_steps - 1));
	return 1;
}

const struct rule rule_exit = { "exit", "Exit", MODE_CRASH, .examine = examine };
