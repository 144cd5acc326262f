/* Where `serve` listens, and whom it answers. */
#pragma once

#include "cli/io/listener.h"

#define TOKEN_MAX_BYTES 1024

struct http_access {
	const char *listen; /* as typed */
	struct listener_address address;
	char token[TOKEN_MAX_BYTES + 1]; /* empty: none is asked for */
};

/* Refuses any address but loopback unless there is a token. */
int http_access_init(struct http_access *access, const char *listen, const char *token_file,
		     struct problem *problem);
bool http_access_is_token(const struct http_access *access, const char *offered);
/* Whether none is needed, or the header has it as a bearer token. Headers may be NULL. */
bool http_access_has_token(const struct http_access *access, const char *authorization);
/*
 * Without a token, a web page could point a name of its own at loopback and read us through its
 * visitor's browser. Such a request carries that name as its Host.
 */
bool http_access_trusts_host(const struct http_access *access, const char *host);
