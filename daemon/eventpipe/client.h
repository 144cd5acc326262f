/*
 * The daemon as a client of one runtime's own diagnostics socket. runtime_call.h sends a command
 * through it, and forward.h runs an EventPipe session. All of it is for the event loop.
 *
 * Invariants:
 * - The socket is used only for what one of the daemon's own clients asked for.
 * - Nothing is sent before the peer has proved to be the process itself.
 * - Connecting can block, so a worker does it, for one call at a time. A process that hangs
 *   therefore occupies one worker.
 */
#pragma once

#include "base/workers.h"
#include "daemon/process/process.h"

#include <systemd/sd-event.h>

/* What the clients of all runtimes share. */
struct eventpipe {
	sd_event *event;
	struct workers *workers; /* NULL once no job may start any more */
	LIST_HEAD(, forward) forwards;
};

/* Calls and sessions hold references, so a client can outlive whoever made it. */
struct eventpipe_client {
	struct eventpipe *eventpipe;
	/* Both belong to `owner`, which is passed to `release` when the client is freed. */
	const struct process *process;
	const struct process_info *info;
	void (*release)(void *owner);
	void *owner;

	unsigned n_references;
	TAILQ_HEAD(, runtime_call) waiting_calls; /* for a connection */
	bool connecting;
	/* When the runtime last sent part of a rundown, during which it takes no other command. */
	uint64_t busy_ns;
};

/* Copies the first five fields of `fields`. NULL when out of memory. */
struct eventpipe_client *eventpipe_client_new(const struct eventpipe_client *fields);
struct eventpipe_client *eventpipe_client_ref(struct eventpipe_client *client);
void eventpipe_client_unref(struct eventpipe_client *client);
