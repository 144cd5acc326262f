#include "daemon/server/relay.h"

#include "base/log.h"
#include "daemon/eventpipe/runtime_call.h"
#include "proto/ipc_relay.h"

#include <sys/socket.h>

#define SLOW_TIMEOUT_NS (1800 * NS_PER_SECOND) /* a large process takes minutes to dump */
/* Enough for a whole environment. Reading it at once frees the runtime's one command thread. */
#define RELAY_BACKLOG_MAX (4 << 20)
#define READ_SIZE (64 << 10)

struct relay {
	struct connection *connection;
	struct runtime_call *call;
	int fd;
	sd_event_source *io;
};

static void relay_free(void *userdata)
{
	struct relay *relay = userdata;
	runtime_call_cancel(relay->call);
	sd_event_source_disable_unref(relay->io);
	closep(&relay->fd);
	free(relay);
}

static void refuse(struct relay *relay, int error)
{
	connection_refuse(relay->connection, error == -ETIMEDOUT ? IPC_E_TIMEOUT : IPC_E_FAIL,
			  "cannot relay the command: %s", runtime_call_failure(error));
	relay_free(relay);
}

static int on_readable(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	struct relay *relay = userdata;
	struct connection *connection = relay->connection;
	uint8_t bytes[READ_SIZE];
	ssize_t n = recv(fd, bytes, sizeof(bytes), 0);
	if (n < 0 && errno == EAGAIN)
		return 0;
	if (n <= 0) {
		connection_finish(connection);
		relay_free(relay);
		return 0;
	}
	buffer_append(&connection->output, bytes, (size_t)n);
	connection_flush(connection);
	if (connection_backlog(connection) > RELAY_BACKLOG_MAX ||
	    user_quota_state(connection->user, USAGE_QUEUED_BYTES) != QUOTA_OPEN) {
		sd_event_source_set_enabled(relay->io, SD_EVENT_OFF);
		connection_want_more(connection);
	}
	return 0;
}

static void on_more(void *userdata)
{
	struct relay *relay = userdata;
	sd_event_source_set_enabled(relay->io, SD_EVENT_ON);
}

static void on_reply(void *userdata, int fd, const struct message *reply)
{
	struct relay *relay = userdata;
	struct connection *connection = relay->connection;
	relay->call = NULL;
	relay->fd = fd;
	int r = fd < 0 ? fd
		       : sd_event_add_io(connection->server->event, &relay->io, fd, EPOLLIN,
					 on_readable, relay);
	if (r < 0)
		return refuse(relay, r);
	buffer_append(&connection->output, reply->bytes.bytes, reply->bytes.size);
	connection_flush(connection);
}

static const struct connection_handler handler = { .more = on_more, .closed = relay_free };

void relay_serve(struct connection *connection)
{
	uint16_t command = connection->request.header.command;
	_cleanup_(buffer_deinit) struct buffer request = { 0 };
	if (ipc_rebuild_relayed(&request, command, message_payload(&connection->request)) < 0)
		return connection_refuse(connection, IPC_E_BAD_ENCODING,
					 "the %s command is malformed", ipc_relayed_name(command));
	struct relay *relay = malloc(sizeof(*relay));
	if (!relay)
		return connection_refuse(connection, IPC_E_FAIL, "out of memory");
	*relay = (struct relay){ .connection = connection, .fd = -1 };
	connection_attach(connection, &handler, relay);
	uint64_t timeout_ns = ipc_relayed_is_slow(command) ? SLOW_TIMEOUT_NS : RUNTIME_PATIENCE_NS;
	int r = runtime_call_start(&relay->call, connection->endpoint->runtime, &request,
				   timeout_ns, on_reply, relay);
	if (r < 0)
		return refuse(relay, r);
	log_info("relaying the %s command to pid %d for uid %u", ipc_relayed_name(command),
		 endpoint_pid(connection->endpoint), connection->peer.uid);
}
