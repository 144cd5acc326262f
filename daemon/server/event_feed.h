/* Brings the runtime's events into a session's merge, with their stacks named as samples are. */
#pragma once

#include "daemon/export/merge.h"
#include "daemon/profiler/subscription.h"
#include "daemon/server/endpoint.h"
#include "daemon/server/user.h"

struct event_feed;

/* All of it must outlive the feed. No callback comes from within a call. */
struct event_feed_options {
	struct endpoint *endpoint;
	struct user *user;
	struct subscription *subscription;
	struct merge *merge;
	struct stream *stream;
	bool has_samples; /* events must then be kept from taking the samples' weight */
	bool heap_dump;
	bool (*has_room)(void *userdata);
	/* The status has changed, or more can be released. It may free the feed. */
	void (*changed)(void *userdata);
	void *userdata;
};

struct event_feed_status {
	bool started;	     /* the runtime accepted the session */
	bool ended;	     /* no more events will come, though some may still wait for names */
	uint64_t settled_ns; /* no older event is expected */
	char problem[256];   /* why it ended early, or empty */
};

/* Takes the request's providers. */
int event_feed_new(struct event_feed **out, struct ipc_collect *request,
		   const struct event_feed_options *options);
/* Accepts NULL. */
void event_feed_free(struct event_feed *feed);
/* See forward_pause(). */
void event_feed_pause(struct event_feed *feed, bool paused);
void event_feed_stop(struct event_feed *feed);
const struct event_feed_status *event_feed_status(const struct event_feed *feed);
/* Pass it the answer that the subscription's `named` callback gets. */
void event_feed_take_names(struct event_feed *feed, const struct function *const *functions,
			   size_t count);
