#include "daemon/recorder/summary.h"

#include "base/units.h"

void history_summary_describe_clock_step(const struct history_summary *summary, struct buffer *out)
{
	if (summary->clock_step_ns == 0)
		return;
	struct units_text step = units_duration((uint64_t)llabs(summary->clock_step_ns));
	bool forward = summary->clock_step_ns > 0;
	buffer_printf(out,
		      "the system clock jumped %s by %s about %s into this history; durations are "
		      "right, and times of day follow the clock as it was afterwards, so logs from "
		      "before the jump read %s %s",
		      forward ? "forward" : "back", step.text,
		      units_duration(summary->clock_step_after_ns).text, step.text,
		      forward ? "earlier" : "later");
	if (summary->n_clock_steps > 1)
		buffer_printf(out, "; that was the last of %u jumps", summary->n_clock_steps);
}
