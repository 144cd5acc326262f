/* Answers a History request: the chosen processes' samples, in time order, as one trace. */
#pragma once

#include "daemon/server/connection.h"

void dump_serve(struct connection *connection);
/* Ends each trace where it has got to, marked as cut short. */
void dump_cut_all(struct server *server);
