/* Adds up what looks at a target have found, until it is given out as events. */
#pragma once

#include "daemon/model/event.h"

#define TALLY_MAX_CHAINS 2048 /* of one span; further ones are left out */

/* Empty when zeroed. */
struct tally {
	struct event_list events;
	struct map positions;
};

struct request_amounts {
	double at[N_REQUEST_VALUES];
};

void tally_deinit(struct tally *tally);
/* The stack is borrowed. Its event is widened to begin at `from_ns`. */
void tally_add(struct tally *tally, enum event_kind kind, struct stack *stack, uint64_t from_ns,
	       const struct request_amounts *amounts);
/* An EVENT_REQUESTS. `label` is an endpoint's, or NULL. */
void tally_add_requests(struct tally *tally, const struct frame *label, uint64_t from_ns,
			const struct request_amounts *amounts);
/* Moves all events to `out`. They end at `until_ns`. */
void tally_close(struct tally *tally, uint64_t until_ns, struct event_list *out);
