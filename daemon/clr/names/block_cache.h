/*
 * Recently read blocks of memory that never changes. A name takes dozens of small reads from a few
 * tables; this spares most of their system calls without copying whole assemblies.
 */
#pragma once

#include "daemon/target/memory.h"

#define BLOCK_CACHE_BLOCK_SIZE 1024 /* divides a page, so a block is mapped whole or not at all */
#define BLOCK_CACHE_BLOCKS 512

struct cached_block;

/* Empty when zeroed. */
struct block_cache {
	struct cached_block *blocks[BLOCK_CACHE_BLOCKS];
};

void block_cache_deinit(struct block_cache *cache);
int block_cache_read(struct block_cache *cache, const struct target_memory *memory,
		     uint64_t address, void *out, size_t size);
