/*
 * Turns readings of a target's counters into EVENT_METRICS, each for about a second.
 *
 * Counters are read with every batch, so little is lost when the process ends. A process without
 * batches has not run, and costs nothing: it is not read, and its idle time is in no event.
 */
#pragma once

#include "daemon/model/event.h"

#define METER_SPAN_NS NS_PER_SECOND

/* Empty when zeroed. */
struct meter {
	struct values highest; /* of each total's readings, and the latest of each level */
	struct values span;    /* the totals since `from_ns` */
	uint64_t from_ns;      /* 0 while no span is open */
	uint64_t read_ns, idle_ns, closed_ns;
	struct values reported; /* the last event's values */
	uint64_t reported_ns;
	double rates[N_METRICS]; /* of the totals in a second, smoothed */
};

/* Says that the process has not run since the last reading. */
void meter_note_idle(struct meter *meter, uint64_t now_ns);
/* Whether a span is open and long enough, so that it needs a reading even if nothing has run. */
bool meter_is_overdue(const struct meter *meter, uint64_t now_ns);
/* Whether the next reading should have the levels too, and end the span. */
bool meter_wants_levels(const struct meter *meter, uint64_t now_ns);

/* `reading` has running totals. Their growth, and the levels, are also added to `sum`. */
void meter_add(struct meter *meter, const struct values *reading, uint64_t time_ns,
	       struct values *sum);
/* Ends the span at the last reading. It gives no event if that would say nothing new. */
void meter_close(struct meter *meter, bool is_forced, const struct event_sink *sink);
