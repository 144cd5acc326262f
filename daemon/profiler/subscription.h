/*
 * A consumer's view of one target: samples on the consumer's own grid, in time order, a little
 * late. target_subscribe() makes one, and publisher.c implements it. All calls and callbacks are on
 * the event loop, and no callback comes from within a call.
 */
#pragma once

#include "daemon/model/event.h"
#include "daemon/model/sample.h"

#include <stdbool.h>

struct subscription;

struct subscription_options {
	enum mode mode;	      /* MODE_NONE gives only progress, names and the end */
	uint64_t interval_ns; /* nominal */
	/* For the recorder: samples may come later, and the cost budget is smaller. */
	bool background;
	/* Starts at target_settled_until() instead of now, so that it joins up with history. */
	bool join_history;
	/* Its last events count every request in flight, and not a sample of them. */
	bool lists_requests;
};

struct sample_sink {
	/*
	 * Times are later than subscription_start(). A running thread has a sample at every tick, a
	 * waiting one only when something changes, and each thread's last is ACTIVITY_ENDED. The
	 * stack is borrowed; its functions live until the subscription is freed.
	 */
	void (*sample)(void *userdata, const struct sample *sample);
	/* No later sample will be older than `time_ns`; `n_lost` were lost since the last call. */
	void (*progress)(void *userdata, uint64_t time_ns, uint64_t n_lost);
	/* Answers subscription_name_addresses(), in the order asked, also after `end`. */
	void (*named)(void *userdata, const struct function *const *functions, size_t count);
	/* No sample follows: it was stopped, or the target has gone, or the daemon is ending. */
	void (*end)(void *userdata);
	/* In no order, cut to the subscription's time. The stack is borrowed. It may be NULL. */
	void (*event)(void *userdata, const struct event *event);
};

/* May be called within any callback but `sample` and `event`. A subscription keeps its target
 * alive. */
void subscription_free(struct subscription *subscription);
uint64_t subscription_start(const struct subscription *subscription);
/* Has the samples up to now delivered promptly. The `progress` callback says when they are. */
void subscription_flush(struct subscription *subscription);
/* Samples up to now still arrive, and then `end`, within 3 s even if the target hangs. */
void subscription_stop(struct subscription *subscription);
/* The addresses are copied. A target that hangs may never answer. */
int subscription_name_addresses(struct subscription *subscription, const uint64_t *addresses,
				size_t count);
