/*
 * A cache of the target's memory that saves system calls. What has been read is served until the
 * next batch starts, so it is never older than the samples of the current batch. Once the target
 * has gone, whatever is still in the cache is served however old it is.
 */
#pragma once

#include "base/memory.h"

#include <stdbool.h>

#define PAGE_CACHE_LINE_BYTES 2048
#define PAGE_CACHE_SET_BITS 7
#define PAGE_CACHE_LINES (2 << PAGE_CACHE_SET_BITS)

struct page_cache {
	struct target_memory memory; /* reads through the cache */
	const struct target_memory *source;
	uint32_t batch, trimmed_batch;
	bool source_gone;
	uint8_t last_used[PAGE_CACHE_LINES / 2];
	struct page_cache_tag {
		uint64_t address;
		uint32_t batch; /* 0: never filled */
		int32_t result;
	} tags[PAGE_CACHE_LINES];
	uint8_t (*lines)[PAGE_CACHE_LINE_BYTES]; /* made when first needed */
};

/* The cache must not move afterwards. */
void page_cache_init(struct page_cache *cache, const struct target_memory *source);
void page_cache_deinit(struct page_cache *cache);
void page_cache_expire(struct page_cache *cache);
/* Empties the cache if most of its lines have not been used since the last call. */
void page_cache_trim(struct page_cache *cache);
