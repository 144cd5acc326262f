/*
 * One client: a request comes in, and a reply of any length goes out. The event loop owns it, and
 * frees it when the peer has gone or all was sent. No callback comes from within a call.
 */
#pragma once

#include "daemon/eventpipe/message.h"
#include "daemon/recorder/recorder.h"
#include "daemon/server/access.h"
#include "daemon/server/endpoint.h"
#include "daemon/server/user.h"

#define CONNECTION_REQUEST_TIMEOUT_NS (10 * NS_PER_SECOND)

struct connection;

/* Any of the callbacks may be NULL. */
struct connection_handler {
	/* The whole request has arrived, in connection->request. */
	void (*request)(void *userdata, struct connection *connection);
	/* Answers connection_want_more(), once all that was queued has been sent. */
	void (*more)(void *userdata);
	/* The connection is about to be freed, and was not finished. */
	void (*closed)(void *userdata);
};

/* Which of its user's quotas a connection counts against. */
enum connection_role {
	CONNECTION_UNCOUNTED,
	CONNECTION_PLAIN,
	CONNECTION_STREAM,
};

struct connection {
	struct server *server;
	struct endpoint *endpoint; /* NULL on control.sock, and once it is finished */
	struct peer peer;
	struct user *user;
	struct message request;
	struct buffer output; /* written by the handler, and queued by connection_flush() */
	const struct connection_handler *handler;
	void *userdata;

	int fd;
	sd_event_source *io, *deadline;
	struct recorder_waiter history_waiter;
	enum connection_role role;
	bool receiving, wants_more, finished;
	STAILQ_HEAD(, chunk) queue;
	uint64_t queued_bytes;
	TAILQ_ENTRY(connection) link;
};

/* Takes `fd`, also on failure. */
int connection_new(struct connection **out, struct server *server, int fd,
		   struct endpoint *endpoint);
/* Never call it from one of the connection's own callbacks. */
void connection_free(struct connection *connection);
void connection_attach(struct connection *connection, const struct connection_handler *handler,
		       void *userdata);
void connection_set_role(struct connection *connection, enum connection_role role);
/* Refuses the request unless it is whole within CONNECTION_REQUEST_TIMEOUT_NS. */
int connection_start_deadline(struct connection *connection);

void connection_flush(struct connection *connection);
void connection_want_more(struct connection *connection);
/* Detaches the handler, sends what is left and closes. */
void connection_finish(struct connection *connection);
/* Logs the reason, and finishes with an error in place of all output that was not flushed. */
void connection_refuse(struct connection *connection, uint32_t hresult, const char *format, ...)
	_printf_(3, 4);

static inline uint64_t connection_backlog(const struct connection *connection)
{
	return connection->queued_bytes + connection->output.size;
}
