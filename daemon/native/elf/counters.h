/*
 * Finds a runtime's counters in a file that has no symbols. Each counter has a short function that
 * returns it, and that function is in a table whose order or names are an interface.
 *
 * Invariant: where the code does not have the shape that is expected, nothing is reported.
 */
#pragma once

#include "daemon/native/elf/call_graph.h"

/* Slots of IGCHeap, version 5. */
enum collector_slot {
	SLOT_COLLECTION_COUNT = 23,
	SLOT_TOTAL_ALLOCATED_BYTES = 27,
	SLOT_GARBAGE_COLLECT = 28,
	SLOT_INITIALIZE = 34,
	SLOT_SET_IN_PROGRESS = 45,
	SLOT_ALLOC = 53,
	SLOT_PUBLISH_OBJECT = 54,
	SLOT_TOTAL_PAUSE_DURATION = 79,
};

/* For one flavour of the collector: its function in SLOT_INITIALIZE, and its landmark `collect`. */
void counters_find_collector(struct landmarks *out, const struct call_graph *graph,
			     uint32_t initialize, uint32_t collect);
/* Finds the count of throws, and the sites for throws and for small objects. It comes second. */
void counters_find_sites(struct landmarks *out, const struct call_graph *graph);
