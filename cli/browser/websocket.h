/*
 * A WebSocket server for one thread: libmicrohttpd does the handshakes, and wslay the frames.
 * Each socket is a stream of bytes, since a runtime cuts its messages wherever it likes.
 *
 * Nothing here blocks. A peer that breaks the protocol or a limit has its socket closed.
 */
#pragma once

#include "base/buffer.h"
#include "cli/browser/origins.h"

#define WEBSOCKET_MAX_CONNECTIONS 32 /* handshakes included */
#define WEBSOCKET_HANDSHAKE_BYTES (32 << 10)
#define WEBSOCKET_HANDSHAKE_SECONDS 5 /* of silence */
#define WEBSOCKET_MESSAGE_BYTES (256 << 10)

struct websocket_server;
struct websocket;

/* It is given each new socket, and owns it from then on. */
typedef void websocket_accept_function(void *owner, struct websocket *socket);

/* Takes over `listener`, also on failure. The origins' text is borrowed. */
int websocket_server_new(struct websocket_server **out, int listener, struct origins origins,
			 websocket_accept_function *accept, void *owner);
/* Free its sockets first. */
void websocket_server_free(struct websocket_server *server);
DEFINE_CLEANUP(struct websocket_server *, websocket_server_free)
/* It is readable while a handshake or any socket has something to read. */
int websocket_server_fd(const struct websocket_server *server);
void websocket_server_run(struct websocket_server *server);

/* Says goodbye to the peer. NULL is ignored. */
void websocket_free(struct websocket *socket);
const char *websocket_origin(const struct websocket *socket);
/*
 * Appends what has come, which is never much more than two whole messages. Returns 0, or from the
 * end on -ECONNRESET if the peer went away and -EPROTO if it misbehaved.
 */
int websocket_receive(struct websocket *socket, struct buffer *out);
/* Sends one short message. A failure shows in the next websocket_receive(). */
void websocket_send(struct websocket *socket, const struct buffer *message);
