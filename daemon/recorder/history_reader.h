/*
 * Plays a range of one history back, as fast as it is pulled. Samples that are not yet on disk are
 * included. Segments are loaded by a worker, one at a time; all calls are for the event loop.
 *
 * Invariants:
 * - Samples come in time order, and the first ones give every thread's state at the range's start.
 * - Time that was not recorded is ACTIVITY_LOST, so that no sample is stretched over it.
 * - The work done depends on the range, and not on how much history there is.
 * - All of the reader's memory is charged to whoever asked.
 */
#pragma once

#include "base/charge.h"
#include "daemon/model/event.h"
#include "daemon/model/sample.h"
#include "daemon/recorder/recorder.h"
#include "daemon/recorder/summary.h"

struct history_reader;

struct history_reader_options {
	enum mode mode;	    /* MODE_CPU turns waits into ACTIVITY_OFF_CPU */
	bool takes_digests; /* in place of the samples, where a segment has one */
	struct payer payer; /* who asked: charged for the reader's memory and its jobs */
	/* Called once after each -EAGAIN, never from within a call. It may free the reader. */
	void (*ready)(void *userdata);
	void *userdata;
	struct event_sink events; /* is given the range's events within history_reader_next() */
};

/*
 * For a dump. The range and the samples' times are clock time, in nanoseconds since 1970, and each
 * thread's last sample is ACTIVITY_ENDED. -ENOENT: no such history.
 */
int history_reader_new(struct history_reader **out, struct recorder *recorder, uint64_t history_id,
		       uint64_t since_unix_ns, uint64_t until_unix_ns,
		       const struct history_reader_options *options);
/*
 * For `since=`. Times are CLOCK_MONOTONIC, and the range ends at target_settled_until(), so make
 * the subscription with `join_history` in the same turn of the loop. Threads are not ended. A
 * target without history gives no samples.
 */
int history_reader_new_recent(struct history_reader **out, struct recorder *recorder,
			      struct target *target, uint64_t since_ns,
			      const struct history_reader_options *options);
/* May be called at any time, also while a segment is loading. */
void history_reader_free(struct history_reader *reader);
DEFINE_CLEANUP(struct history_reader *, history_reader_free)

/*
 * 1: a sample. Its stack is borrowed until the next call, and its functions live as long as the
 * reader. 0: the end. -EAGAIN: wait for `ready`. Other errors are final, such as -EDQUOT
 * when the payer has no more memory to spend.
 */
int history_reader_next(struct history_reader *reader, struct sample *sample);
/* Valid as soon as the reader is made. */
const struct history_summary *history_reader_summary(const struct history_reader *reader);
