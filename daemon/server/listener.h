/* Turns a listening socket's clients into connections. */
#pragma once

#include "daemon/server/state.h"

struct endpoint;
struct listener;

/* Takes `fd`, also on failure. `endpoint` is NULL for control.sock, and outlives the listener. */
int listener_new(struct listener **out, struct server *server, int fd, struct endpoint *endpoint);
void listener_free(struct listener *listener);
