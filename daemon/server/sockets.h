/*
 * Keeps the daemon reachable: listens on control.sock, and watches the runtime folder. If the
 * folder or one of the daemon's names in it is deleted, the folder and every socket are made again.
 * Connections that were already accepted go on.
 */
#pragma once

#include "daemon/server/state.h"

/* Sets server->folder and server->sockets. Logs the cause and the cure of a failure. */
int sockets_open(struct server *server, const char *runtime_dir);
/* Removes every socket. One from systemd stays, and holds its clients for the next daemon. */
void sockets_close(struct server *server);
/* Gives a target its socket. */
int sockets_add_target(struct server *server, struct target *target);
