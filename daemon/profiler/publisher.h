/*
 * Gives one target's samples to its subscribers. It owns the target's timeline and its
 * subscriptions, and implements subscription.h.
 *
 * Invariants:
 * - Subscribers are called only from publisher_deliver() and publisher_add_event().
 * - The timeline holds nothing from a time when nobody was subscribed.
 * - A subscription holds a reference to the publisher's owner.
 */
#pragma once

#include "base/charge.h"
#include "daemon/profiler/naming.h"
#include "daemon/profiler/subscription.h"
#include "daemon/profiler/timeline.h"

/* What several subscriptions ask for together. */
struct demand {
	bool any;
	bool has_session; /* someone samples who is not the recorder */
	bool foreground;  /* someone is waiting for samples */
	bool waits;
	uint64_t interval_ns; /* the shortest, or 0 if none of them samples */
};

void demand_add(struct demand *sum, const struct demand *more);

struct publisher;

struct publisher_hooks {
	void (*demand_changed)(struct publisher *publisher);
	/* Asks for a call of publisher_deliver(), with any namings answered, within `delay_ns`. */
	void (*wants_delivery)(struct publisher *publisher, uint64_t delay_ns);
	void (*ref_owner)(struct publisher *publisher);
	void (*unref_owner)(struct publisher *publisher);
};

struct publisher {
	const struct publisher_hooks *hooks;
	struct timeline timeline;
	struct charge memory; /* of the timeline, and of each subscription's view of it */
	LIST_HEAD(, subscription) subscriptions;
	size_t n_subscriptions;
	uint64_t last_subscription_id;
	struct demand demand;
	struct naming_queue namings; /* not yet given to a worker */
	bool wants_metrics; /* a subscription starts or ends here, so their span should end too */
	bool is_delivering; /* freed subscriptions stay on the list meanwhile */
};

void publisher_init(struct publisher *publisher, const struct publisher_hooks *hooks,
		    struct payer payer);
void publisher_deinit(struct publisher *publisher);

int publisher_subscribe(struct publisher *publisher, struct subscription **out,
			const struct subscription_options *options, const struct sample_sink *sink,
			void *userdata);
/* As subscription_stop(), for all of them. */
void publisher_stop(struct publisher *publisher);

/* As timeline_add(). With -EDQUOT, the user's memory is used up and the time was added as lost. */
int publisher_add(struct publisher *publisher, const struct observation *observation);
/* Gives the event out at once. */
/* Whether a subscription that lists all requests has stopped since the last call. */
bool publisher_order_listing(struct publisher *publisher);
void publisher_add_event(struct publisher *publisher, const struct event *event);
/* Counts lost samples whose thread is unknown, and which were taken before `until_ns`. */
void publisher_count_lost(struct publisher *publisher, uint64_t count, uint64_t until_ns);
/*
 * Gives out the answers in `namings`, which may be NULL, and then the samples before `time_ns`.
 * Ends the stopped subscriptions that have all their samples.
 */
void publisher_deliver(struct publisher *publisher, uint64_t time_ns, struct naming_queue *namings);
