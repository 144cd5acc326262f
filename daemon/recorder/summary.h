/* What a reader of history finds out about its range, apart from the samples themselves. */
#pragma once

#include "base/buffer.h"

struct history_summary {
	uint64_t start_ns, end_ns; /* the range, cut to what there is; no sample lies outside it */
	uint64_t interval_ns;	   /* nominal, at the start; 0 if there is nothing in the range */
	bool still_loading;	   /* the folder had not been scanned yet, so there may be more */
	/*
	 * The system clock steps when it is set, and when the machine wakes from sleep. All sample
	 * times follow the clock as it was at the end of the range, so that durations stay true.
	 */
	unsigned n_clock_steps;
	int64_t clock_step_ns;	      /* the size of the last step; 0 if there was none */
	uint64_t clock_step_after_ns; /* how far into the range that step came */
	/* These three grow while the reader reads. */
	uint64_t unrecorded_ns; /* gaps within the range */
	uint64_t n_lost;	/* samples that the capture lost at the time */
	unsigned n_damaged;	/* torn or corrupt chunks that were skipped */
};

/* Appends a notice for the trace, if the clock stepped within the range. */
void history_summary_describe_clock_step(const struct history_summary *summary, struct buffer *out);
