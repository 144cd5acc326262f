/* Passes one command to the runtime, and its answer back at the client's pace. */
#pragma once

#include "daemon/server/connection.h"

void relay_serve(struct connection *connection);
