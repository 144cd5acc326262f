/*
 * A session in the runtime's own EventPipe. Its stream is always read at once, whatever the client
 * does, because a runtime that cannot write blocks in its stop and in its exit.
 */
#pragma once

#include "daemon/server/endpoint.h"
#include "daemon/server/user.h"
#include "proto/nettrace_reader.h"

#define FORWARD_MAX_PER_TARGET 64 /* the runtime's own limit */
/* Of those, for a user other than root. */
#define FORWARD_MAX_PER_USER (FORWARD_MAX_PER_TARGET / 2)

struct forward;

/* Times are on the daemon's clock. No callback comes from within a call. */
struct forward_sink {
	void (*started)(void *userdata);
	/* Metadata and events, not quite in order. */
	void (*item)(void *userdata, const struct nettrace_item *item);
	/* No more events older than `time_ns` are expected; the runtime has lost `n_lost` more. */
	void (*progress)(void *userdata, uint64_t time_ns, uint64_t n_lost);
	/* The forward is gone. `problem` is NULL after a whole stream; it may not have started. */
	void (*ended)(void *userdata, const char *problem);
};

/* Takes the request's providers. -EBUSY past the target's limit, -EDQUOT past the user's. */
int forward_start(struct forward **out, struct endpoint *endpoint, struct user *user,
		  struct ipc_collect *request, const struct forward_sink *sink, void *userdata);
/* What the runtime still holds arrives, then its rundown, then `ended`. */
void forward_stop(struct forward *forward);
/* No callback follows, but it lives on until the runtime's session is over. Accepts NULL. */
void forward_abandon(struct forward *forward);
/* For the daemon's last moment. */
void forward_free_all(struct server *server);
