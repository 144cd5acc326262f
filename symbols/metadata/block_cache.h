/*
 * A cache for memory that never changes. A name takes dozens of small reads from a few metadata
 * tables, and the cache saves most of their system calls without copying whole assemblies.
 */
#pragma once

#include "base/memory.h"

#define BLOCK_CACHE_BLOCK_SIZE 1024 /* divides a page, so a block is mapped whole or not at all */
#define BLOCK_CACHE_SETS 128
#define BLOCK_CACHE_WAYS 6

struct cached_block {
	uint64_t address;
	uint8_t *bytes; /* NULL in a free entry */
};

/* Empty when zeroed. */
struct block_cache {
	struct cached_block sets[BLOCK_CACHE_SETS][BLOCK_CACHE_WAYS]; /* the last used first */
};

void block_cache_deinit(struct block_cache *cache);
int block_cache_read(struct block_cache *cache, const struct target_memory *memory,
		     uint64_t address, void *out, size_t size);
