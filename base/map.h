/*
 * A hash map from any 64-bit key to a non-zero word or pointer, empty when zeroed. It is used for
 * every sample, so its entries are in one flat array. Its hash is keyed at random for each run:
 * a target that chooses the keys cannot make them collide.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_entry {
	uint64_t key;
	union {
		uint64_t value; /* 0 in a free entry */
		void *pointer;
	};
};

struct map {
	struct map_entry *entries;
	size_t capacity; /* 0 or a power of two */
	size_t count;
};

void map_deinit(struct map *map);
void map_clear(struct map *map);
/* 0 or NULL when the key is absent. */
uint64_t map_get(const struct map *map, uint64_t key);
void *map_get_pointer(const struct map *map, uint64_t key);
int map_put(struct map *map, uint64_t key, uint64_t value);
int map_put_pointer(struct map *map, uint64_t key, const void *pointer);
void map_remove(struct map *map, uint64_t key);

/* The first used entry at or after `index`, or NULL. */
struct map_entry *map_entry_from(const struct map *map, size_t index);

/* The map must not change during the loop. */
#define MAP_FOREACH(entry, map)                                                                    \
	for (struct map_entry * (entry) = map_entry_from(map, 0); (entry);                         \
	     (entry) = map_entry_from(map, (size_t)((entry) - (map)->entries) + 1))
