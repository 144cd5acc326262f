/*
 * Answers the ProcessInfo commands, with the pid and the cookie by which clients know the target
 * here. The entry assembly need not be named like the program, so the runtime is asked for that,
 * once. If it cannot be asked, the process's name stands in.
 */
#pragma once

#include "daemon/server/connection.h"

void process_info_serve(struct connection *connection);
