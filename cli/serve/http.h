/* The HTTP server: its socket, its limits and its end. */
#pragma once

#include "cli/serve/access.h"
#include "cli/serve/source.h"

#define HTTP_MAX_CONNECTIONS 256
#define HTTP_REQUEST_BYTES (32 << 10) /* for a connection's headers and buffers together */
#define HTTP_REQUEST_SECONDS 10	      /* to send the whole request */
#define HTTP_RESPONSE_SECONDS 420     /* to make the answer and to take it */

/* Serves until SIGINT or SIGTERM. A connection is closed `response_seconds` after its request. */
int http_serve(const struct http_access *access, const struct source_folders *folders,
	       unsigned response_seconds, struct problem *problem);
