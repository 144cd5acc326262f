/*
 * The garbage collector, which CoreCLR and NativeAOT share: its exact counters and its regions.
 *
 * The collector describes itself to debuggers in one structure, which is found by its first values.
 * That leads to the regions, and to the file whose landmarks say where the counters are.
 */
#pragma once

#include "daemon/runtime/runtime.h"

#define COLLECTOR_MAX_HEAPS 1024
#define COLLECTOR_MAX_REGIONS 65536

enum generation {
	GENERATION_YOUNG,
	GENERATION_OLD = 2,
	GENERATION_LARGE, /* from here on, objects are allocated old */
	N_GENERATIONS = 5,
};

/* Empty when zeroed. */
struct collector {
	const struct target_memory *memory; /* NULL until it is found */
	uint64_t base;
	struct landmarks landmarks;
	bool is_server;

	uint64_t generation_bytes;
	uint64_t heap_count, heap_list; /* addresses, for the server's collector */
	/* Addresses; for the server's collector, offsets within each heap. */
	uint64_t generations, young_region, young_end;

	/* The server's collector changes its number of heaps, so totals grow heap by heap. */
	struct collector_heap {
		uint64_t address, small_bytes, large_bytes;
	} * heaps;
	size_t n_heaps, heaps_capacity;
	uint64_t small_bytes, large_bytes;
};

struct region {
	uint64_t start, end;
	enum generation generation;
};

/* Empty when zeroed. */
struct regions {
	struct region *items;
	size_t count, capacity;
};

void collector_deinit(struct collector *collector);
/* -ENOENT if this is no collector that is known. -EAGAIN if its file cannot be read yet. */
int collector_find(struct collector *collector, const struct runtime_context *context,
		   const struct runtime *runtime);
/* Sets the totals of pauses, collections and bytes. Only their differences have a meaning. */
int collector_read_totals(struct collector *collector, struct values *totals);
/* Of the 32-bit count of collections that have begun; 0 until the totals have been read. */
uint64_t collector_count_address(const struct collector *collector);
/* Of the 32-bit flag that collector_is_paused() reads. */
uint64_t collector_pause_address(const struct collector *collector);
/* Whether the program's threads are suspended, as they are while objects move. */
bool collector_is_paused(const struct collector *collector);
/* Replaces the list. It fails if the collector changes the regions meanwhile, or has none. */
int collector_list_regions(const struct collector *collector, struct regions *regions);

/* Every region lies between the two. */
void regions_find_bounds(const struct regions *regions, uint64_t *start, uint64_t *end);

static inline const struct collector_landmarks *
collector_landmarks(const struct collector *collector)
{
	return &collector->landmarks.collectors[collector->is_server ? COLLECTOR_SERVER
								     : COLLECTOR_WORKSTATION];
}

static inline void regions_deinit(struct regions *regions)
{
	free(regions->items);
	*regions = (struct regions){ 0 };
}
