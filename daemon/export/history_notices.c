#include "daemon/export/history_notices.h"

#include "base/units.h"

void history_note_reach(struct stream *stream, const struct history_summary *summary,
			uint64_t asked_ns)
{
	uint64_t found_ns = summary->end_ns - summary->start_ns;
	if (summary->still_loading && found_ns < asked_ns)
		trace_writer_add_notice(stream_trace(stream),
					"earlier history is missing: the daemon is still reading "
					"its state folder; ask again in a moment");
	else if (summary->interval_ns == 0)
		trace_writer_add_notice(stream_trace(stream),
					"the history is missing: this process was not recorded");
	else if (found_ns + NS_PER_SECOND < asked_ns)
		trace_writer_add_notice(
			stream_trace(stream),
			"the history reaches back %s, not the %s that were asked for",
			units_duration(found_ns).text, units_duration(asked_ns).text);
}

void history_note_gaps(struct stream *stream, const struct history_summary *summary)
{
	nettrace_writer_add_loss(stream_nettrace(stream), summary->n_lost);
	if (summary->unrecorded_ns > 0)
		trace_writer_add_notice(stream_trace(stream),
					"%s of the history was not recorded, and shows as [lost]",
					units_duration(summary->unrecorded_ns).text);
	if (summary->n_damaged > 0)
		trace_writer_add_notice(stream_trace(stream),
					"%u torn or corrupt chunks of the history were skipped",
					summary->n_damaged);
	_cleanup_(buffer_deinit) struct buffer clock_step = { 0 };
	history_summary_describe_clock_step(summary, &clock_step);
	if (clock_step.size > 0)
		trace_writer_add_notice(stream_trace(stream), "%s", buffer_string(&clock_step));
}
