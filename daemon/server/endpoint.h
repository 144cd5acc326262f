/* A target as the server sees it. Connections and calls keep it alive after the target has gone. */
#pragma once

#include "daemon/server/state.h"
#include "proto/ipc.h"

struct endpoint {
	struct server *server;
	struct target *target;
	unsigned n_references;
	uint8_t cookie[IPC_COOKIE_SIZE];

	char socket_name[64], link_name[24];
	struct listener *listener; /* NULL while it has no socket */
	sd_event_source *retry;

	/* runtime_call.c connects for one call at a time: a target that hangs holds one worker. */
	TAILQ_HEAD(, runtime_call) waiting_calls;
	bool dialing;
	/* When it last sent part of a rundown, during which it takes no other command. */
	uint64_t busy_ns;
};

/* Adds it to the server, and makes its socket now or as soon as that can be done. */
int endpoint_open(struct server *server, struct target *target);
/* Removes it from the server, and its socket from the folder. */
void endpoint_close(struct endpoint *endpoint);
struct endpoint *endpoint_find(const struct server *server, const struct target *target);

/* Both accept NULL. */
struct endpoint *endpoint_ref(struct endpoint *endpoint);
void endpoint_unref(struct endpoint *endpoint);

static inline pid_t endpoint_pid(const struct endpoint *endpoint)
{
	return target_status(endpoint->target)->process.pid;
}
