#include "daemon/server/connection.h"

#include "base/log.h"
#include "base/timer.h"

#include <stdarg.h>
#include <sys/socket.h>

#define REFUSAL_MAX 1024
#define CHUNK_MAX (64 << 10)
#define CHUNKS_PER_TURN 16

struct chunk {
	STAILQ_ENTRY(chunk) link;
	size_t size, n_sent;
	uint8_t bytes[];
};

static const struct connection_handler no_handler;

static void watch(struct connection *connection)
{
	bool has_work =
		!STAILQ_EMPTY(&connection->queue) || connection->wants_more || connection->finished;
	/* A hang-up is reported in any case. A client that only shut its sending side is served. */
	sd_event_source_set_io_events(connection->io, (connection->receiving ? EPOLLIN : 0) |
							      (has_work ? EPOLLOUT : 0));
}

static void drop_first_chunk(struct connection *connection)
{
	struct chunk *chunk = STAILQ_FIRST(&connection->queue);
	STAILQ_REMOVE_HEAD(&connection->queue, link);
	connection->queued_bytes -= sizeof(*chunk) + chunk->size;
	user_account(connection->user, USAGE_QUEUED_BYTES, sizeof(*chunk) + chunk->size, 0);
	free(chunk);
}

static int send_queue(struct connection *connection)
{
	struct chunk *chunk;
	for (int i = 0; i < CHUNKS_PER_TURN && (chunk = STAILQ_FIRST(&connection->queue)); i++) {
		ssize_t n = send(connection->fd, chunk->bytes + chunk->n_sent,
				 chunk->size - chunk->n_sent, MSG_NOSIGNAL);
		if (n < 0)
			return errno == EAGAIN ? 0 : -errno;
		chunk->n_sent += (size_t)n;
		if (chunk->n_sent == chunk->size)
			drop_first_chunk(connection);
	}
	return 0;
}

static int receive(struct connection *connection)
{
	int r = message_receive(&connection->request, connection->fd);
	if (r == 0 || (r < 0 && connection->request.bytes.size == 0))
		return r;
	connection->receiving = false;
	timer_stop(connection->deadline);
	if (r == -EPROTO)
		connection_refuse(connection, IPC_E_UNKNOWN_MAGIC,
				  "this is not the Diagnostics IPC protocol");
	else if (r < 0)
		connection_refuse(connection, IPC_E_BAD_ENCODING,
				  "the request is not as long as its header says");
	else
		connection->handler->request(connection->userdata, connection);
	return 0;
}

static int on_io(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	struct connection *connection = userdata;
	bool broken = (events & (EPOLLHUP | EPOLLERR)) != 0;
	if (connection->receiving && (events & EPOLLIN) && receive(connection) < 0)
		broken = true;
	if (!broken && send_queue(connection) < 0)
		broken = true;
	bool drained = STAILQ_EMPTY(&connection->queue);
	if (broken || (drained && connection->finished)) {
		connection_free(connection);
		return 0;
	}
	if (drained && TAKE(connection->wants_more, false))
		connection->handler->more(connection->userdata);
	watch(connection);
	return 0;
}

static int on_deadline(sd_event_source *source, uint64_t now_us, void *userdata)
{
	connection_refuse(userdata, IPC_E_TIMEOUT, "no whole request came within %d s",
			  (int)(CONNECTION_REQUEST_TIMEOUT_NS / NS_PER_SECOND));
	return 0;
}

int connection_new(struct connection **out, struct server *server, int fd,
		   struct endpoint *endpoint)
{
	struct connection *connection = malloc(sizeof(*connection));
	if (!connection) {
		close(fd);
		return -ENOMEM;
	}
	*connection = (struct connection){
		.server = server,
		.endpoint = endpoint_ref(endpoint),
		.handler = &no_handler,
		.fd = fd,
		.receiving = true,
		.queue = STAILQ_HEAD_INITIALIZER(connection->queue),
	};
	TAILQ_INSERT_TAIL(&server->connections, connection, link);

	int r = access_read_peer(&connection->peer, fd, &server->settings);
	if (r >= 0) {
		connection->user = user_acquire(server, &connection->peer);
		r = connection->user ? sd_event_add_io(server->event, &connection->io, fd, EPOLLIN,
						       on_io, connection)
				     : -ENOMEM;
	}
	if (r < 0) {
		connection_free(connection);
		return r;
	}
	*out = connection;
	return 0;
}

void connection_free(struct connection *connection)
{
	if (connection->handler->closed)
		connection->handler->closed(connection->userdata);
	/* A refusal that has only just been queued still fits into the socket. */
	if (connection->finished)
		send_queue(connection);
	while (!STAILQ_EMPTY(&connection->queue))
		drop_first_chunk(connection);
	if (connection->user) {
		connection_set_role(connection, CONNECTION_UNCOUNTED);
		user_release(connection->user);
	}
	TAILQ_REMOVE(&connection->server->connections, connection, link);
	sd_event_source_disable_unref(connection->io);
	sd_event_source_disable_unref(connection->deadline);
	recorder_waiter_deinit(&connection->history_waiter);
	close(connection->fd);
	endpoint_unref(connection->endpoint);
	buffer_deinit(&connection->request.bytes);
	buffer_deinit(&connection->output);
	free(connection);
}

void connection_attach(struct connection *connection, const struct connection_handler *handler,
		       void *userdata)
{
	connection->handler = handler;
	connection->userdata = userdata;
}

void connection_set_role(struct connection *connection, enum connection_role role)
{
	enum connection_role old = TAKE(connection->role, role);
	user_account(connection->user, USAGE_CONNECTIONS, old == CONNECTION_PLAIN,
		     role == CONNECTION_PLAIN);
	user_account(connection->user, USAGE_STREAMS, old == CONNECTION_STREAM,
		     role == CONNECTION_STREAM);
}

int connection_start_deadline(struct connection *connection)
{
	return timer_start(connection->server->event, &connection->deadline,
			   CONNECTION_REQUEST_TIMEOUT_NS, on_deadline, connection);
}

void connection_flush(struct connection *connection)
{
	struct buffer *output = &connection->output;
	for (size_t done = 0; done < output->size && !output->failed;) {
		size_t size = MIN(output->size - done, CHUNK_MAX);
		struct chunk *chunk = malloc(sizeof(*chunk) + size);
		if (!chunk) {
			output->failed = true;
			break;
		}
		*chunk = (struct chunk){ .size = size };
		memcpy(chunk->bytes, output->bytes + done, size);
		STAILQ_INSERT_TAIL(&connection->queue, chunk, link);
		connection->queued_bytes += sizeof(*chunk) + size;
		user_account(connection->user, USAGE_QUEUED_BYTES, 0, sizeof(*chunk) + size);
		done += size;
	}
	if (output->failed) {
		log_error("out of memory: the client with pid %d is cut off", connection->peer.pid);
		shutdown(connection->fd, SHUT_RDWR);
	} else if (output->capacity > CHUNKS_PER_TURN * CHUNK_MAX) {
		buffer_deinit(output);
	}
	output->size = 0;
	watch(connection);
}

void connection_want_more(struct connection *connection)
{
	connection->wants_more = true;
	watch(connection);
}

void connection_finish(struct connection *connection)
{
	connection_attach(connection, &no_handler, NULL);
	if (connection->role == CONNECTION_STREAM)
		connection_set_role(connection, CONNECTION_PLAIN);
	timer_stop(connection->deadline);
	connection->receiving = connection->wants_more = false;
	connection->finished = true;
	/* A client that never reads the rest must not keep a dead target's tables in memory. */
	endpoint_unref(TAKE_PTR(connection->endpoint));
	connection_flush(connection);
	/* Only the queue is counted against the user. */
	buffer_deinit(&connection->output);
}

void connection_refuse(struct connection *connection, uint32_t hresult, const char *format, ...)
{
	char reason[REFUSAL_MAX], socket[32] = "the daemon";
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);

	if (connection->endpoint)
		snprintf(socket, sizeof(socket), "pid %d", endpoint_pid(connection->endpoint));
	log_warning("refused a request to %s from uid %u (pid %d): %s", socket,
		    connection->peer.uid, connection->peer.pid, reason);
	connection->server->n_refused++;

	/* A handler that still waits for the request must learn that none will come. */
	if (connection->handler->request && connection->handler->closed)
		connection->handler->closed(connection->userdata);
	buffer_clear(&connection->output);
	ipc_write_error(&connection->output, hresult, reason);
	connection_finish(connection);
}
