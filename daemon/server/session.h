/*
 * A live trace for one client: recorded history if it was asked for, then samples and the runtime's
 * events, merged in time order.
 *
 * Invariants:
 * - However a session ends, a client that is still there gets a well-formed stream. If the daemon
 *   ended it before the client or the target did, the stream says that it was cut short.
 * - A slow client loses its own events, which are counted, and delays nobody else.
 */
#pragma once

#include "daemon/server/connection.h"
#include "daemon/server/plan.h"

struct session;

struct session_status {
	uint64_t id;
	uid_t uid;
	struct target *target;
	uint64_t start_unix_ns;
	struct subscription_options subscription;
	bool forwarding;
	uint64_t queued_bytes, buffer_bytes;
	uint64_t n_events_lost;
};

/* Answers a CollectTracing or Follow request. */
void session_serve(struct connection *connection, enum access access);
/* As in the runtime, an unknown id is no error. -EACCES: it is another user's. */
int session_stop_for(const struct connection *caller, uint64_t id);
/* Stops each session for the daemon's shutdown. Its last samples and its rundown still arrive. */
void session_stop_all(struct server *server);
/* Ends each stream now, without waiting for what is still to come. */
void session_cut_all(struct server *server);

/* The session after `previous`, or the first for NULL. */
struct session *session_next(const struct server *server, const struct session *previous);
void session_read_status(const struct session *session, struct session_status *status);
