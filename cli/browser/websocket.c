#include "cli/browser/websocket.h"

#include "base/log.h"

#include <gnutls/crypto.h>
#include <microhttpd.h>
#include <sys/epoll.h>
#include <wslay/wslay.h>

/* These four are from RFC 6455. */
#define PROTOCOL_VERSION "13"
#define KEY_LENGTH 24
#define KEY_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
#define SHA1_BYTES 20

#define MAX_ROUNDS 64 /* of the HTTP library in one call */

struct websocket_server {
	struct MHD_Daemon *http;
	int epoll_fd;
	struct origins origins;
	websocket_accept_function *accept;
	void *owner;
};

struct websocket {
	struct websocket_server *server;
	struct MHD_UpgradeResponseHandle *upgrade; /* it owns `fd` */
	wslay_event_context_ptr frames;
	int fd;
	int error;
	char origin[ORIGIN_MAX_BYTES + 1];
	/* These two are set for one websocket_receive(). */
	struct buffer *out;
	size_t n_bytes_allowed;
};

static void fail(struct websocket *socket, int error)
{
	socket->error = socket->error ?: error;
	epoll_ctl(socket->server->epoll_fd, EPOLL_CTL_DEL, socket->fd, NULL);
}

static ssize_t on_read(wslay_event_context_ptr frames, uint8_t *bytes, size_t size, int flags,
		       void *userdata)
{
	struct websocket *socket = userdata;
	if (socket->n_bytes_allowed > 0) {
		ssize_t n = recv(socket->fd, bytes, size, MSG_DONTWAIT);
		if (n > 0) {
			socket->n_bytes_allowed -= MIN((size_t)n, socket->n_bytes_allowed);
			return n;
		}
		if (n == 0 || (errno != EAGAIN && errno != EINTR))
			fail(socket, -ECONNRESET);
	}
	wslay_event_set_error(frames, WSLAY_ERR_WOULDBLOCK);
	return -1;
}

/* We send so little that a full socket means a peer that does not read. */
static ssize_t on_write(wslay_event_context_ptr frames, const uint8_t *bytes, size_t size,
			int flags, void *userdata)
{
	struct websocket *socket = userdata;
	ssize_t n = send(socket->fd, bytes, size,
			 MSG_DONTWAIT | MSG_NOSIGNAL | (flags & WSLAY_MSG_MORE ? MSG_MORE : 0));
	if (n < 0) {
		fail(socket, errno == EAGAIN ? -EPROTO : -ECONNRESET);
		wslay_event_set_error(frames, WSLAY_ERR_CALLBACK_FAILURE);
	}
	return n;
}

static void on_message(wslay_event_context_ptr frames,
		       const struct wslay_event_on_msg_recv_arg *message, void *userdata)
{
	struct websocket *socket = userdata;
	if (message->opcode == WSLAY_BINARY_FRAME)
		buffer_append(socket->out, message->msg, message->msg_length);
	else if (message->opcode == WSLAY_TEXT_FRAME)
		fail(socket, -EPROTO);
}

int websocket_receive(struct websocket *socket, struct buffer *out)
{
	if (socket->error)
		return socket->error;
	socket->out = out;
	socket->n_bytes_allowed = WEBSOCKET_MESSAGE_BYTES;
	if (wslay_event_recv(socket->frames) < 0 || !wslay_event_want_read(socket->frames))
		fail(socket,
		     wslay_event_get_close_received(socket->frames) ? -ECONNRESET : -EPROTO);
	wslay_event_send(socket->frames);
	return socket->error;
}

void websocket_send(struct websocket *socket, const struct buffer *message)
{
	const struct wslay_event_msg whole = { WSLAY_BINARY_FRAME, message->bytes, message->size };
	if (message->failed || wslay_event_queue_msg(socket->frames, &whole) < 0 ||
	    wslay_event_send(socket->frames) < 0)
		fail(socket, -ECONNRESET);
}

const char *websocket_origin(const struct websocket *socket)
{
	return socket->origin;
}

void websocket_free(struct websocket *socket)
{
	if (!socket)
		return;
	if (socket->frames) {
		wslay_event_queue_close(socket->frames, WSLAY_CODE_NORMAL_CLOSURE, NULL, 0);
		wslay_event_send(socket->frames);
		wslay_event_context_free(socket->frames);
	}
	fail(socket, -ECONNRESET);
	MHD_upgrade_action(socket->upgrade, MHD_UPGRADE_ACTION_CLOSE);
	free(socket);
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
	return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name) ?: "";
}

/* A client must wait for our answer before it sends frames, so there are no `early` bytes. */
static void on_upgrade(void *userdata, struct MHD_Connection *connection, void *state,
		       const char *early, size_t n_early, MHD_socket fd,
		       struct MHD_UpgradeResponseHandle *upgrade)
{
	static const struct wslay_event_callbacks callbacks = {
		.recv_callback = on_read,
		.send_callback = on_write,
		.on_msg_recv_callback = on_message,
	};
	struct websocket_server *server = userdata;
	struct websocket *socket = malloc(sizeof(*socket));
	if (!socket) {
		MHD_upgrade_action(upgrade, MHD_UPGRADE_ACTION_CLOSE);
		return;
	}
	*socket = (struct websocket){ .server = server, .upgrade = upgrade, .fd = fd };
	snprintf(socket->origin, sizeof(socket->origin), "%s", header(connection, "Origin"));
	wslay_event_context_ptr frames;
	if (wslay_event_context_server_init(&frames, &callbacks, socket) == 0)
		socket->frames = frames;
	if (!socket->frames || n_early > 0 ||
	    epoll_ctl(server->epoll_fd, EPOLL_CTL_ADD, fd,
		      &(struct epoll_event){ .events = EPOLLIN }) < 0) {
		websocket_free(socket);
		return;
	}
	wslay_event_config_set_max_recv_msg_length(frames, WEBSOCKET_MESSAGE_BYTES);
	server->accept(server->owner, socket);
}

static enum MHD_Result answer(struct MHD_Connection *connection, unsigned status,
			      struct MHD_Response *response)
{
	if (!response)
		return MHD_NO;
	enum MHD_Result result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status, const char *text)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_PERSISTENT);
	if (response) {
		MHD_add_response_header(response, "Content-Type", "text/plain");
		MHD_add_response_header(response, "Connection", "close");
		MHD_add_response_header(response, "Sec-WebSocket-Version", PROTOCOL_VERSION);
	}
	return answer(connection, status, response);
}

static struct MHD_Response *make_upgrade(struct websocket_server *server, const char *key)
{
	char salted[KEY_LENGTH + sizeof(KEY_SUFFIX)];
	uint8_t digest[SHA1_BYTES];
	gnutls_datum_t proof;
	snprintf(salted, sizeof(salted), "%.*s" KEY_SUFFIX, KEY_LENGTH, key);
	if (gnutls_hash_fast(GNUTLS_DIG_SHA1, salted, strlen(salted), digest) < 0 ||
	    gnutls_base64_encode2(&(gnutls_datum_t){ digest, sizeof(digest) }, &proof) < 0)
		return NULL;
	char text[2 * SHA1_BYTES];
	snprintf(text, sizeof(text), "%.*s", (int)proof.size, proof.data);
	gnutls_free(proof.data);
	struct MHD_Response *response = MHD_create_response_for_upgrade(on_upgrade, server);
	if (response) {
		MHD_add_response_header(response, "Upgrade", "websocket");
		MHD_add_response_header(response, "Sec-WebSocket-Accept", text);
	}
	return response;
}

static enum MHD_Result on_request(void *userdata, struct MHD_Connection *connection,
				  const char *path, const char *method, const char *version,
				  const char *body, size_t *body_size, void **state)
{
	struct websocket_server *server = userdata;
	const char *origin = header(connection, "Origin");
	const char *key = header(connection, "Sec-WebSocket-Key");
	if (strcmp(method, "GET") != 0 || strlen(key) != KEY_LENGTH || *body_size > 0 ||
	    strcasecmp(header(connection, "Upgrade"), "websocket") != 0 ||
	    strcmp(header(connection, "Sec-WebSocket-Version"), PROTOCOL_VERSION) != 0)
		return refuse(
			connection, MHD_HTTP_BAD_REQUEST,
			"This is nettracectl, which waits here for a .NET app's WebSocket.\n");
	if (!origins_allow(&server->origins, origin)) {
		if (origin_is_valid(origin))
			log_warning("refused a page from %s; if that is your app, add --origin %s",
				    origin, origin);
		else
			log_warning("refused a client with no valid Origin; a page must come over "
				    "http or https");
		return refuse(connection, MHD_HTTP_FORBIDDEN, "This Origin is not allowed.\n");
	}
	/* The library would close the connection after an answer to its first call. */
	if (!TAKE(*state, server))
		return MHD_YES;
	return answer(connection, MHD_HTTP_SWITCHING_PROTOCOLS, make_upgrade(server, key));
}

int websocket_server_new(struct websocket_server **out, int listener, struct origins origins,
			 websocket_accept_function *accept, void *owner)
{
	_cleanup_close_ int fd = listener;
	_cleanup_(websocket_server_freep) struct websocket_server *server = malloc(sizeof(*server));
	if (!server)
		return -ENOMEM;
	*server = (struct websocket_server){ NULL, epoll_create1(EPOLL_CLOEXEC), origins, accept,
					     owner };
	if (server->epoll_fd < 0)
		return -errno;
	server->http = MHD_start_daemon(
		MHD_USE_EPOLL | MHD_ALLOW_UPGRADE, 0, NULL, NULL, on_request, server,
		MHD_OPTION_LISTEN_SOCKET, TAKE_FD(fd), MHD_OPTION_CONNECTION_LIMIT,
		WEBSOCKET_MAX_CONNECTIONS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
		(size_t)WEBSOCKET_HANDSHAKE_BYTES, MHD_OPTION_CONNECTION_TIMEOUT,
		WEBSOCKET_HANDSHAKE_SECONDS, MHD_OPTION_END);
	if (!server->http)
		return -EIO;
	if (epoll_ctl(server->epoll_fd, EPOLL_CTL_ADD,
		      MHD_get_daemon_info(server->http, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
		      &(struct epoll_event){ .events = EPOLLIN }) < 0)
		return -errno;
	*out = TAKE_PTR(server);
	return 0;
}

void websocket_server_free(struct websocket_server *server)
{
	if (server->http)
		MHD_stop_daemon(server->http);
	closep(&server->epoll_fd);
	free(server);
}

int websocket_server_fd(const struct websocket_server *server)
{
	return server->epoll_fd;
}

/* The library may have work left that its descriptor does not show. Its timeout is 0 then. */
void websocket_server_run(struct websocket_server *server)
{
	MHD_UNSIGNED_LONG_LONG timeout_ms = 0;
	for (int i = 0; i < MAX_ROUNDS && timeout_ms == 0; i++)
		if (!MHD_run(server->http) || !MHD_get_timeout(server->http, &timeout_ms))
			break;
}
