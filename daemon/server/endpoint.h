/*
 * A target as the server sees it: its socket, and the client of its runtime's own socket.
 * Connections keep an endpoint alive after its target has gone.
 */
#pragma once

#include "daemon/server/listener.h"
#include "daemon/server/state.h"
#include "proto/ipc.h"

struct endpoint {
	struct server *server;
	struct target *target; /* `runtime` holds the reference */
	unsigned n_references;
	uint8_t cookie[IPC_COOKIE_SIZE];

	char socket_name[64], link_name[24];
	struct listener *listener; /* NULL while it has no socket */
	listener_accept *on_accept;
	sd_event_source *retry;

	struct eventpipe_client *runtime;
	char entry_assembly[PROCESS_NAME_MAX]; /* empty until the runtime has named it */
};

/*
 * Adds an endpoint to the server, and publishes it. `on_accept` gets the clients of its socket,
 * with the endpoint as its userdata.
 */
int endpoint_open(struct server *server, struct target *target, listener_accept *on_accept);
/* Makes its socket, now or as soon as that can be done. */
int endpoint_publish(struct endpoint *endpoint);
/* Removes its socket. Connections that were accepted go on. */
void endpoint_withdraw(struct endpoint *endpoint);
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
