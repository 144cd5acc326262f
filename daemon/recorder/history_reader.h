/*
 * Plays a range of one history back, as fast as it is pulled, what is not yet on disk included.
 *
 * Samples come in time order, the first ones being every thread's state at the range's start. Time
 * that was not recorded is ACTIVITY_LOST, so that no sample is stretched over it. The work done
 * depends on the range, not on how much history there is. For the event loop only.
 */
#pragma once

#include "base/buffer.h"
#include "base/charge.h"
#include "daemon/profiler/subscription.h"
#include "daemon/recorder/recorder.h"

struct history_reader;

struct history_reader_options {
	enum mode mode;	    /* MODE_CPU turns waits into ACTIVITY_OFF_CPU */
	struct payer payer; /* who asked: charged for the reader's memory and its jobs */
	/* Follows -EAGAIN, never from within a call. It may free the reader. */
	void (*ready)(void *userdata);
	void *userdata;
};

struct history_summary {
	uint64_t start_ns, end_ns; /* the range, cut to what there is; no sample lies outside it */
	uint64_t interval_ns;	   /* nominal, at the start; 0 if there is nothing in the range */
	bool still_loading;	   /* the folder had not been scanned yet, so there may be more */
	/*
	 * The system clock was set, or the machine slept, `clock_step_after_ns` into the range.
	 * Sample times keep to the clock as it was at the start, so that durations stay true.
	 */
	int64_t clock_step_ns; /* the largest difference from that clock; 0 if there is none */
	uint64_t clock_step_after_ns;
	/* These three grow while it reads. */
	uint64_t unrecorded_ns; /* gaps within the range */
	uint64_t n_lost;	/* samples that capture lost at the time */
	unsigned n_damaged;	/* torn or corrupt pieces that were skipped */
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
/* At any time. */
void history_reader_free(struct history_reader *reader);
DEFINE_CLEANUP(struct history_reader *, history_reader_free)

/*
 * 1: a sample. Its stack is borrowed until the next call, and its functions live as long as the
 * reader. 0: the end. -EAGAIN: wait for `ready`. Other errors are final.
 */
int history_reader_next(struct history_reader *reader, struct sample *sample);
/* Valid from the start. */
const struct history_summary *history_reader_summary(const struct history_reader *reader);
/* Appends a notice for the trace, if the clock stepped within the range. */
void history_summary_describe_clock_step(const struct history_summary *summary, struct buffer *out);
