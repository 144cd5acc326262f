/* Decides what becomes of each request: the quotas, access, and which part serves it. */
#pragma once

#include "daemon/server/connection.h"

/* Takes a newly accepted socket, and serves the request that comes on it. */
void request_await(struct server *server, int fd, struct endpoint *endpoint);
/* Serves a request that a collector sent on a connection which the daemon opened. */
void request_adopt(struct connection *connection);
