/*
 * Follows the size of a target's heap, and takes a census when its old part has changed. Both are
 * spaced out by what they cost, so a huge heap is looked at more seldom and not more dearly.
 */
#pragma once

#include "daemon/causes/census.h"

/* Empty when zeroed. */
struct heap_watch {
	uint64_t start, end; /* all regions lay between these when they were last listed */
	uint64_t next_listing_ns;
	uint64_t census_ns, census_cost_ns, census_bytes; /* of the last one */
	uint64_t census_collections, census_full_collections;
	uint64_t record_bytes;		 /* the most that any census has covered */
	uint64_t peak_bytes, fall_bytes; /* of what a census covers, since the last one */
};

/* `size` is what a census would cover now. */
bool heap_watch_census_is_due(const struct heap_watch *watch, const struct values *totals,
			      uint64_t size, uint64_t now);
/* `values` has the collector's totals, and gets the heap's size unless that is not due. */
void heap_watch_update(struct heap_watch *watch, struct collector *collector,
		       struct type_cache *types, struct values *values, struct event_list *events);
