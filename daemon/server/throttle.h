/*
 * Limits how much of the event loop one user's reports and history searches can take. Their cost
 * grows with the number of targets, and any user may ask for them.
 *
 * Each user has a leaky bucket of time. A request fills it by THROTTLE_COST_FACTOR times the CPU
 * time that it took, and at least by THROTTLE_MIN_COST_NS. While the bucket holds over
 * THROTTLE_BURST_NS, the user's requests wait in order. None is refused here: the quota of
 * connections bounds the queue.
 */
#pragma once

#include "daemon/server/connection.h"

#define THROTTLE_COST_FACTOR 10
#define THROTTLE_MIN_COST_NS (5 * NS_PER_MS)
#define THROTTLE_BURST_NS (500 * NS_PER_MS)

/* Calls `serve` now, or when the user's turn has come and the client is still there. */
void throttle_submit(struct connection *connection, void (*serve)(struct connection *connection));
/* Free the connections first. */
void throttle_free_all(struct server *server);
