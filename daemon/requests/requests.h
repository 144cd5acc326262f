/*
 * All that is recorded of one CoreCLR's requests and awaits. It belongs to whichever thread has the
 * target's batch. docs/internals/requests.md explains the methods.
 */
#pragma once

#include "daemon/requests/libraries.h"
#include "daemon/requests/traffic.h"
#include "daemon/unwind/input.h"

/* How long after its last request a server is still looked at, although its threads do not run. */
#define REQUESTS_LINGER_NS (2 * NS_PER_SECOND)

/* What the event loop asks of a batch. */
struct look_order {
	uint64_t since_ns; /* the start of the cycle before; 0 for no look at all */
	bool is_first;	   /* since the target was last not sampled */
	bool lists_all;
	bool may_rest; /* nobody waits for the result, and every thread that wakes is sampled */
};

#define N_COLLECTING_THREADS 64

/* A thread that has been sampled as it collected garbage. */
struct collecting_thread {
	uint64_t key;		   /* its id, and the collection's number */
	const struct frame *label; /* of its endpoint, or NULL */
};

struct requests {
	struct request_probe probe; /* the event loop gives it to BPF after each batch */
	struct heap heap;
	struct libraries libraries;
	struct connection_table table; /* it has no buckets without a server */
	bool is_table_fresh;	       /* it was read in this batch */
	struct routes routes;
	struct traffic traffic;
	struct awaits awaits;
	struct tally tally;
	/* By thread id, since lanes keep only each thread's own samples in order. */
	struct collecting_thread collecting[N_COLLECTING_THREADS];
	uint64_t n_collections, next_bounds_ns, looked_ns, next_look_ns;
	uint64_t owed_since_ns, postponed_ns; /* of a look that was ordered and not taken */
	uint64_t first_ns;		      /* when sampling last began */
	uint64_t busy_until_ns; /* each sample of a thread that may serve requests adds to it */
	bool is_resting; /* the next look comes late, and stands for all the time since the last */
};

/* The runtime must be attached. NULL unless it is a CoreCLR, and when out of memory. */
struct requests *requests_new(struct runtime *runtime, const struct runtime_context *context,
			      const struct collector *collector);
void requests_free(struct requests *requests);

/* `totals` are the collector's, if it has any. `has_pool`: a thread of the pool has been seen. */
void requests_start_batch(struct requests *requests, const struct values *totals, bool has_pool);
/* Takes each sample's thread, and the time at which it came to be where it is. */
void requests_note_thread(struct requests *requests, const char *comm, uint64_t from_ns);
/* Returns the label of the sample's endpoint, or NULL. It may add async callers to the stack. */
const struct frame *requests_inspect(struct requests *requests, const struct unwind_input *input,
				     struct stack **stack);
/* Also sets the metrics of requests. */
void requests_look(struct requests *requests, struct look_order order, struct values *metrics);
/* Adds to `events` what the looks have found since the last call. */
void requests_close_span(struct requests *requests, struct event_list *events);

static inline bool requests_want_looks(const struct requests *requests, uint64_t now_ns)
{
	return requests && !requests->is_resting && requests->traffic.active_ns &&
	       now_ns < requests->traffic.active_ns + REQUESTS_LINGER_NS;
}

/* A note is for a server with endpoints, and holds only while the count of collections stays. */
static inline bool requests_can_be_noted(const struct requests *requests)
{
	return requests && requests->probe.endpoint_type && requests->probe.collection_count;
}
