/* The notices by which a trace says what is missing from the history in it. */
#pragma once

#include "daemon/export/stream.h"
#include "daemon/recorder/history_reader.h"

/* Says in the trace how much history there is, where `asked_ns` of it was asked for. */
void history_note_reach(struct stream *stream, const struct history_summary *summary,
			uint64_t asked_ns);
/* Says in the trace what was missing from the history that has been read. */
void history_note_gaps(struct stream *stream, const struct history_summary *summary);
