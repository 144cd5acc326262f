/* What `since=` and dumps share. History is read at the client's pace, so none of it is dropped. */
#pragma once

#include "daemon/recorder/history_reader.h"
#include "daemon/server/connection.h"
#include "daemon/server/stream.h"

/*
 * Whether to write another sample, after `n_written` in this turn of the loop. If not, the
 * connection's `more` will be called when it is time.
 */
bool replay_may_continue(struct connection *connection, unsigned n_written);
/* Says in the trace how much history there is, where `asked_ns` of it was asked for. */
void replay_note_reach(struct stream *stream, const struct history_summary *summary,
		       uint64_t asked_ns);
/* Says in the trace what was missing from the history that has been read. */
void replay_note_gaps(struct stream *stream, const struct history_summary *summary);
