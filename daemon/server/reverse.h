/*
 * Reverse mode. A collector listens, and for each target that it may see the daemon keeps one spare
 * connection to it, which starts with the target's advertisement and waits for a command.
 */
#pragma once

#include "daemon/server/endpoint.h"

/* Adds and removes collectors to match the settings. During shutdown it removes them all. */
void reverse_configure(struct server *server);
void reverse_target_ready(struct server *server);
void reverse_target_gone(struct endpoint *endpoint);
