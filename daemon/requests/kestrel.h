/* Reads Kestrel's connections, and the requests of each: those in flight, and the latest ones. */
#pragma once

#include "daemon/requests/routes.h"

#define KESTREL_MAX_STREAMS 2048    /* of one connection; later ones are left out */
#define KESTREL_MAX_NEW_STREAMS 128 /* that a reading gives beyond its sample */

struct connection_table {
	struct heap_list buckets;
	uint64_t n_connections;
	uint64_t last_key; /* each new connection has the next */
};

struct connection_node {
	uint64_t address, key, next;
};

struct kestrel_request {
	uint64_t object;
	uint32_t number;	   /* counts up within its connection */
	uint32_t n_in_flight;	   /* how many it stands for; 0 if it has ended, or is no sample */
	const struct route *route; /* or NULL */
	bool is_rough;		   /* see routes_match() */
};

struct connection_reading {
	enum protocol protocol;
	uint32_t n_started;
	bool is_idle;
	uint32_t n_requests;
	struct kestrel_request requests[KESTREL_MAX_STREAMS + KESTREL_MAX_NEW_STREAMS];
};

/* Failures are left in the heap's walk. */
struct connection_table kestrel_read_table(struct heap *heap, uint64_t manager);
uint64_t kestrel_find_bucket(const struct connection_table *table, uint64_t key);
struct connection_node kestrel_read_node(struct heap *heap, uint64_t address);
/* What runs the connection's requests; 0 until it has chosen a protocol. */
uint64_t kestrel_find_processor(struct heap *heap, const struct connection_node *node);
/*
 * Gives a sample of about `n_wanted` requests in flight, and those after number `since` that can
 * still be told. False if the processor is of no protocol that is known.
 */
bool kestrel_read_connection(struct heap *heap, struct routes *routes, uint64_t processor,
			     uint32_t since, uint32_t n_wanted, struct connection_reading *out);
