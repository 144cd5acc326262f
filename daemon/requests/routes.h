/*
 * The endpoints that a target has been seen to serve: each is a method and a route's template.
 *
 * Invariant: no text of a client's is kept. A method that Kestrel does not know is "OTHER", and a
 * path is only compared with the templates.
 */
#pragma once

#include "daemon/requests/heap.h"

#define ROUTES_MAX 4096 /* later ones have no label */

struct route {
	const struct frame *label;
	const char *template; /* within the label's text */
	uint64_t n_seen;
};

/* Empty when zeroed. */
struct routes {
	struct map by_text; /* owns them */
	struct map by_endpoint;
	uint64_t epoch; /* of those addresses */
	unsigned short random[3];
};

void routes_deinit(struct routes *routes);
/* Each of these three gives NULL if the route is not known. This one starts a new walk. */
const struct route *routes_find_sampled(struct routes *routes, struct heap *heap,
					const struct request_clues *clues);
const struct route *routes_find_live(struct routes *routes, struct heap *heap, uint64_t request);
/* `*is_rough`: it is a guess, as when several fit and one is drawn by how often each was seen. */
const struct route *routes_match(struct routes *routes, const char *path, bool *is_rough);

/* How well a template fits a path: the higher the better, and 0 for not at all. */
uint64_t route_fit(const char *template, const char *path);
