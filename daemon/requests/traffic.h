/*
 * Looks at a server's connections, a few at a time and each in its turn. It samples the requests
 * in flight, and shares out each connection's exact count of requests among the endpoints.
 *
 * A slow request is likelier to be in flight than a fast one, so those cannot give the shares.
 * Where requests have come and gone unseen, two kinds of sample favour none: the last request of an
 * idle connection, and one that starts within a window too short for a second.
 */
#pragma once

#include "daemon/requests/awaits.h"
#include "daemon/requests/kestrel.h"

#define TRAFFIC_MIN_SAMPLES 8 /* connections or streams, in one look */
#define TRAFFIC_MAX_SAMPLES 32
#define TRAFFIC_MAX_CONNECTIONS 65536 /* the requests of further ones are not counted */

/* Empty when zeroed. */
struct traffic {
	struct map connections; /* by key */
	struct charge memory;
	uint32_t cursor; /* the next bucket */
	uint64_t n_sweeps;
	uint64_t first_key; /* connections up to this one are older than the first look; never 0
			       after it */
	uint64_t swept_key, n_new_seen;
	uint64_t window_ns, sample_cost_ns;

	double n_started, n_in_flight;
	uint64_t active_ns; /* when a request was last seen to be in flight, or to have come */
};

void traffic_deinit(struct traffic *traffic);
void traffic_look(struct traffic *traffic, const struct look *look,
		  const struct connection_table *table, struct routes *routes,
		  struct awaits *awaits);
