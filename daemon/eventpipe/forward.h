/*
 * A session in the runtime's own EventPipe, whose events the daemon forwards to a client.
 *
 * Invariants:
 * - The stream is read at once, whatever the client does, because a runtime that cannot write
 *   blocks when it stops a session and when it exits. Only forward_pause() suspends that, briefly.
 * - A session that has started is stopped with a command, even if nobody wants its events any more.
 * - No callback comes from within a call to this module.
 */
#pragma once

#include "base/clock.h"
#include "daemon/eventpipe/client.h"
#include "proto/ipc.h"
#include "proto/nettrace_reader.h"

#define FORWARD_MAX_PER_TARGET 64 /* the runtime's own limit */
/* A user other than root gets this many of a target's sessions. */
#define FORWARD_MAX_PER_USER (FORWARD_MAX_PER_TARGET / 2)
#define FORWARD_MAX_PAUSE_NS (10 * NS_PER_SECOND)

struct forward;

/* Times are on the daemon's clock. */
struct forward_sink {
	void (*started)(void *userdata);
	/* Metadata and events, not quite in order. */
	void (*item)(void *userdata, const struct nettrace_item *item);
	/* No more events older than `time_ns` are expected; the runtime has lost `n_lost` more. */
	void (*progress)(void *userdata, uint64_t time_ns, uint64_t n_lost);
	/* Parsing the stream takes `bytes` of memory. Returns NULL, or why that is too much. */
	const char *(*hold)(void *userdata, uint64_t bytes);
	/* The forward is gone. `problem` is NULL after a whole stream; it may not have started. */
	void (*ended)(void *userdata, const char *problem);
};

struct forward_options {
	uid_t uid;		/* who asked */
	unsigned runtime_major; /* decides which version of CollectTracing is tried first */
	bool slow_start;	/* the runtime walks its heap before it answers */
	const struct forward_sink *sink;
	void *userdata;
};

/* Takes the request's providers. -EBUSY past the target's limit, -EDQUOT past the user's. */
int forward_start(struct forward **out, struct eventpipe_client *client,
		  struct ipc_collect *request, const struct forward_options *options);
/*
 * Leaves the events in the runtime's buffer while `paused`. A pause that lasts longer than
 * FORWARD_MAX_PAUSE_NS ends by itself, and later ones are then ignored.
 */
void forward_pause(struct forward *forward, bool paused);
/* What the runtime still holds arrives, then its rundown, then `ended`. */
void forward_stop(struct forward *forward);
/* No callback follows, but the forward lives until the runtime's session is over. Accepts NULL. */
void forward_abandon(struct forward *forward);
/* Drops every session at once, for the daemon's exit. */
void forward_free_all(struct eventpipe *eventpipe);
