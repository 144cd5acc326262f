/* The Targets report: live processes and those in history, as far as the peer may see them. */
#pragma once

#include "daemon/server/access.h"
#include "daemon/server/state.h"

#include <jansson.h>

json_t *listing_make(const struct server *server, const struct peer *peer);
