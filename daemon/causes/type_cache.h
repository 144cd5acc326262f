/* Remembers the name and size of each of a target's types, by the type's address. */
#pragma once

#include "daemon/runtime/runtime.h"

#define TYPE_CACHE_MAX_TYPES 8192 /* past it they are all forgotten */

struct known_type {
	const struct frame *frame; /* [type Shop.Row]; NULL for the filler between objects */
	uint32_t base_bytes, item_bytes;
};

/* Set the first two fields, and zero the rest. */
struct type_cache {
	struct runtime *runtime;
	const struct runtime_context *context;
	struct map by_address;
	bool has_passing_entries; /* they may be wrong by the next batch */
};

void type_cache_deinit(struct type_cache *cache);
void type_cache_start_batch(struct type_cache *cache);
/* NULL if no type is there. The result lasts until the next call. */
const struct known_type *type_cache_find(struct type_cache *cache, uint64_t address);
/* The type's frame, or else [type unknown]. */
const struct frame *type_cache_frame(struct type_cache *cache, uint64_t address);
/* The frame for a name such as "Shop.Row". */
const struct frame *type_cache_make_frame(const struct type_cache *cache, const char *name);
