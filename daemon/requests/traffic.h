/*
 * Looks at a server's connections, a few at a time and each in its turn. It samples the requests
 * in flight, and shares out each connection's exact count of requests among the endpoints.
 *
 * A slow request is likelier to be in flight than a fast one, so those cannot give the shares.
 * Where requests have come and gone unseen, two kinds of sample favour none: the last request of an
 * idle connection, and one that starts within a window too short for a second.
 *
 * Among thousands of connections, a turn comes once in minutes. A few busy ones may still carry all
 * the traffic, so those are followed: their requests are counted at every look.
 */
#pragma once

#include "daemon/requests/awaits.h"
#include "daemon/requests/kestrel.h"

#define TRAFFIC_MIN_SAMPLES 8 /* connections or streams, in one look */
#define TRAFFIC_MAX_SAMPLES 32
#define TRAFFIC_MAX_CONNECTIONS 65536 /* the requests of further ones are not counted */
#define TRAFFIC_MAX_FOLLOWED 16

struct followed_connection {
	uint64_t key;
	uint64_t busy_ns; /* when it was last seen to have started a request */
};

/* The buckets of one look. A sweep has a look for each `first` below the stride. */
struct comb {
	uint64_t first, stride;
};

/* Empty when zeroed. */
struct traffic {
	struct map connections; /* by key */
	struct charge memory;
	struct comb comb; /* of the last look */
	uint64_t n_sweeps;
	/* Connections up to this one are older than the first look. It is 0 only before that. */
	uint64_t first_key;
	uint64_t swept_key, n_new_seen;
	struct followed_connection followed[TRAFFIC_MAX_FOLLOWED];
	uint32_t n_followed;
	uint64_t newest_key; /* at the last look */
	uint64_t window_ns, sample_cost_ns;

	double n_started, n_in_flight;
	uint64_t active_ns; /* when a request was last seen to be in flight, or to have come */
};

void traffic_deinit(struct traffic *traffic);
void traffic_look(struct traffic *traffic, const struct look *look,
		  const struct connection_table *table, struct routes *routes,
		  struct awaits *awaits);
