/*
 * Saves system calls on a target's memory: what is read is kept until the next batch. Once the
 * target has gone, whatever is left goes on being served.
 */
#pragma once

#include "daemon/process/memory.h"

#include <stdbool.h>

#define PAGE_CACHE_LINE_BYTES 1024
#define PAGE_CACHE_SET_BITS 8
#define PAGE_CACHE_LINES (2 << PAGE_CACHE_SET_BITS)

struct page_cache {
	struct target_memory memory; /* for readers */
	const struct target_memory *source;
	uint32_t batch;
	bool source_gone;
	uint8_t last_used[PAGE_CACHE_LINES / 2];
	struct page_cache_tag {
		uint64_t address;
		uint32_t batch; /* 0: never filled */
		int32_t result;
	} tags[PAGE_CACHE_LINES];
	uint8_t (*lines)[PAGE_CACHE_LINE_BYTES];
};

/* The cache must not move afterwards. */
int page_cache_init(struct page_cache *cache, const struct target_memory *source);
void page_cache_deinit(struct page_cache *cache);
void page_cache_expire(struct page_cache *cache);
