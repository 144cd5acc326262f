/*
 * The daemon's sockets, and all that is served on them.
 *
 * A listener accepts a connection. request.c checks its user's quotas and access, and hands it to
 * the part that serves that command: a session, a dump, a report, or a relay to the runtime.
 *
 * Invariants:
 * - Everything here runs on the event loop. What may block goes to the workers.
 * - Access is decided for each request, from the kernel's record of the peer.
 * - All that a client makes the daemon hold is counted against its user (user.h).
 */
#pragma once

#include "base/clock.h"
#include "daemon/profiler/profiler.h"
#include "daemon/server/settings.h"

struct recorder;
struct server;

/*
 * Makes and locks the folder, clears what an earlier daemon left in it, and listens on control.sock
 * or takes it over from systemd (sd_listen_fds). Logs the cause and the cure of a failure.
 */
int server_new(struct server **out, sd_event *event, struct workers *workers, struct ledger *ledger,
	       const char *runtime_dir);
/* Call it once the workers are idle, and before the profiler and the recorder are freed. */
void server_free(struct server *server);
DEFINE_CLEANUP(struct server *, server_free)

/* Call this and server_configure() before the event loop runs. */
void server_set_sources(struct server *server, struct profiler *profiler,
			struct recorder *recorder);
/* Call it after each turn of the event loop. */
void server_note_turn(struct server *server);
/* Running sessions carry on as they were started. */
void server_configure(struct server *server, const struct server_settings *settings);

/* The profiler's listener calls these. */
void server_target_ready(struct server *server, struct target *target);
void server_target_gone(struct server *server, struct target *target);

/* Removes the sockets and stops every session. Run the event loop until server_finished(). */
void server_shut_down(struct server *server);
/* True once every stream has been ended and sent, or after SERVER_SHUTDOWN_NS. */
#define SERVER_SHUTDOWN_NS (4 * NS_PER_SECOND)
bool server_finished(const struct server *server);
