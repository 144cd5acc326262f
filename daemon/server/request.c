#include "daemon/server/request.h"

#include "base/clock.h"
#include "base/log.h"
#include "daemon/recorder/recorder.h"
#include "daemon/server/dump.h"
#include "daemon/server/process_info.h"
#include "daemon/server/relay.h"
#include "daemon/server/report.h"
#include "daemon/server/session.h"
#include "daemon/server/throttle.h"
#include "proto/control.h"
#include "proto/ipc_relay.h"

#define HISTORY_PATIENCE_NS (5 * NS_PER_SECOND)

static void serve(void *userdata, struct connection *connection);

static void serve_stop(struct connection *connection)
{
	struct cursor payload = message_payload(&connection->request);
	uint64_t id = cursor_u64(&payload);
	if (payload.failed)
		return connection_refuse(connection, IPC_E_BAD_ENCODING,
					 "StopTracing names no session");
	if (session_stop_for(connection, id) < 0)
		return connection_refuse(
			connection, IPC_E_ACCESS_DENIED,
			"access denied: only its own user or root may stop a session");
	ipc_write_u64(&connection->output, IPC_OK, id);
	connection_finish(connection);
}

static bool admit_stream(struct connection *connection)
{
	if (user_quota_state(connection->user, USAGE_STREAMS) != QUOTA_OPEN) {
		connection_refuse(connection, IPC_E_QUOTA, "%s",
				  user_explain_quota(connection->user, USAGE_STREAMS).text);
		return false;
	}
	connection_set_role(connection, CONNECTION_STREAM);
	return true;
}

static void serve_target(struct connection *connection, uint16_t command)
{
	struct process_info process;
	enum access access = access_to_target(&connection->peer, connection->endpoint->target,
					      &connection->server->settings, &process);
	if (access == ACCESS_NONE)
		return connection_refuse(connection, IPC_E_ACCESS_DENIED, "%s",
					 access_refusal(&connection->peer, &process));
	switch (command) {
	case IPC_COLLECT_TRACING_1 ... IPC_COLLECT_TRACING_6:
	case CONTROL_FOLLOW:
		if (admit_stream(connection))
			session_serve(connection, access);
		return;
	case IPC_PROCESS_INFO_1:
	case IPC_PROCESS_INFO_2:
	case IPC_PROCESS_INFO_3:
		return process_info_serve(connection);
	case IPC_RESUME_RUNTIME:
		/* A runtime that can be traced is already running. */
		ipc_write_u32(&connection->output, IPC_OK, 0);
		return connection_finish(connection);
	}
	if (!ipc_relayed_name(command))
		return connection_refuse(connection, IPC_E_UNKNOWN_COMMAND,
					 "unknown command %02x.%02x", command >> 8, command & 0xff);
	if (access < ACCESS_COMMANDS)
		return connection_refuse(
			connection, IPC_E_ACCESS_DENIED,
			"access denied: the %s command is only for the process's own "
			"user and root",
			ipc_relayed_name(command));
	relay_serve(connection);
}

static void serve_again(void *userdata)
{
	struct connection *connection = userdata;
	if (!connection->finished)
		serve(NULL, connection);
}

/* Until the state folder has been read, an answer would pass for "there is no history". */
static bool waits_for_history(struct connection *connection)
{
	struct server *server = connection->server;
	uint64_t deadline_ns = server->start_ns + HISTORY_PATIENCE_NS;
	return !recorder_loaded(server->recorder) && clock_now() < deadline_ns &&
	       recorder_wait(server->recorder, &connection->history_waiter, deadline_ns,
			     serve_again, connection) >= 0;
}

static void serve_history(struct connection *connection)
{
	/* The request may have waited its turn while the shutdown began. */
	if (connection->server->shutting_down)
		connection_refuse(connection, IPC_E_FAIL, "the daemon is shutting down");
	else if (!recorder_loaded(connection->server->recorder))
		connection_refuse(connection, IPC_E_TIMEOUT,
				  "the daemon is still reading its state folder, so a dump would "
				  "have parts missing; ask again in a moment");
	else if (admit_stream(connection))
		dump_serve(connection);
}

static void serve(void *userdata, struct connection *connection)
{
	struct server *server = connection->server;
	uint16_t command = connection->request.header.command;
	/* The configured group may have changed since the peer connected. */
	if (access_read_peer(&connection->peer, connection->fd, &server->settings) < 0)
		return connection_refuse(connection, IPC_E_ACCESS_DENIED, "the caller is unknown");
	if (command == IPC_STOP_TRACING)
		return serve_stop(connection);
	if (server->shutting_down)
		return connection_refuse(connection, IPC_E_FAIL, "the daemon is shutting down");
	switch (command) {
	case CONTROL_PROFILES:
		return throttle_submit(connection, report_serve);
	case CONTROL_STATUS:
	case CONTROL_TARGETS:
		if (!waits_for_history(connection))
			throttle_submit(connection, report_serve);
		return;
	case CONTROL_HISTORY:
		if (!waits_for_history(connection))
			throttle_submit(connection, serve_history);
		return;
	}
	if (!connection->endpoint)
		return connection_refuse(connection, IPC_E_UNKNOWN_COMMAND,
					 "control.sock stands for no process; connect to PID.sock");
	serve_target(connection, command);
}

static const struct connection_handler awaiting = { .request = serve };

/* The oldest connection under the full quota that has yet to make its request, or NULL. */
static struct connection *find_silent(const struct user *user, enum quota_state state)
{
	struct connection *other;
	TAILQ_FOREACH(other, &user->server->connections, link)
		if (other->receiving && other->role == CONNECTION_PLAIN &&
		    (state == QUOTA_POOL_FULL ? other->user->pool == user->pool
					      : other->user == user))
			break;
	return other;
}

static bool admit(struct connection *connection)
{
	enum quota_state state = user_quota_state(connection->user, USAGE_CONNECTIONS);
	struct connection *loser = NULL;
	if (state != QUOTA_OPEN) {
		loser = find_silent(connection->user, state) ?: connection;
		connection_refuse(loser, IPC_E_QUOTA, "%s",
				  user_explain_quota(connection->user, USAGE_CONNECTIONS).text);
	}
	if (loser == connection)
		return false;
	if (loser)
		connection_free(loser);
	connection_set_role(connection, CONNECTION_PLAIN);
	return true;
}

void request_await(struct server *server, int fd, struct endpoint *endpoint)
{
	struct connection *connection;
	int r = connection_new(&connection, server, fd, endpoint);
	if (r < 0) {
		log_error("cannot serve a client: %s", strerror(-r));
		return;
	}
	connection_attach(connection, &awaiting, NULL);
	if (!admit(connection) || connection_start_deadline(connection) < 0)
		connection_free(connection);
}

void request_adopt(struct connection *connection)
{
	connection_attach(connection, &awaiting, NULL);
	if (admit(connection))
		serve(NULL, connection);
}
