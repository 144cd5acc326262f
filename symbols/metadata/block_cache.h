/*
 * A cache for memory that never changes. A name takes dozens of small reads from a few metadata
 * tables, and the cache saves most of their system calls without copying whole assemblies.
 */
#pragma once

#include "base/memory.h"

#include <stdbool.h>

#define BLOCK_CACHE_BLOCK_SIZE 1024 /* divides a page, so a block is mapped whole or not at all */
#define BLOCK_CACHE_SETS 128
#define BLOCK_CACHE_WAYS 6

struct cached_block {
	uint64_t address;
	uint16_t room;	/* the number of its room plus one, or 0 if it has none yet */
	bool is_filled; /* from that address */
	bool was_used;	/* since the last trim */
};

/* Empty when zeroed. */
struct block_cache {
	struct cached_block sets[BLOCK_CACHE_SETS][BLOCK_CACHE_WAYS]; /* the last used first */
	/* Rooms are given out in order, so that those never used take no memory. */
	uint8_t (*rooms)[BLOCK_CACHE_BLOCK_SIZE];
	uint16_t n_rooms, n_used;
};

void block_cache_deinit(struct block_cache *cache);
/* Empties the cache if most of its blocks have not been used since the last call. */
void block_cache_trim(struct block_cache *cache);
int block_cache_read(struct block_cache *cache, const struct target_memory *memory,
		     uint64_t address, void *out, size_t size);
