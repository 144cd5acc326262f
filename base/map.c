#include "base/map.h"

#include "base/cleanup.h"
#include "base/hash.h"

#include <sys/random.h>

static uint64_t secret;

__attribute__((constructor)) static void choose_secret(void)
{
	if (getentropy(&secret, sizeof(secret)) < 0)
		abort();
}

static size_t home_of(const struct map *map, uint64_t key)
{
	return hash_mix(hash_mix(secret, key), 0) & (map->capacity - 1);
}

/* The key's entry, or the free one where it belongs. */
static struct map_entry *probe(const struct map *map, uint64_t key)
{
	size_t i = home_of(map, key);
	while (map->entries[i].value && map->entries[i].key != key)
		i = (i + 1) & (map->capacity - 1);
	return &map->entries[i];
}

static int grow(struct map *map)
{
	struct map grown = { .capacity = MAX(map->capacity * 2, 16), .count = map->count };
	grown.entries = calloc(grown.capacity, sizeof(*grown.entries));
	if (!grown.entries)
		return -ENOMEM;
	MAP_FOREACH(entry, map)
		*probe(&grown, entry->key) = *entry;
	free(map->entries);
	*map = grown;
	return 0;
}

void map_deinit(struct map *map)
{
	free(map->entries);
	*map = (struct map){ 0 };
}

void map_clear(struct map *map)
{
	if (map->count > 0)
		memset(map->entries, 0, map->capacity * sizeof(*map->entries));
	map->count = 0;
}

uint64_t map_get(const struct map *map, uint64_t key)
{
	return map->count > 0 ? probe(map, key)->value : 0;
}

void *map_get_pointer(const struct map *map, uint64_t key)
{
	return map->count > 0 ? probe(map, key)->pointer : NULL;
}

int map_put(struct map *map, uint64_t key, uint64_t value)
{
	if (!value)
		return -EINVAL;
	if ((map->count + 1) * 4 > map->capacity * 3 && grow(map) < 0)
		return -ENOMEM;
	struct map_entry *entry = probe(map, key);
	map->count += !entry->value;
	*entry = (struct map_entry){ .key = key, .value = value };
	return 0;
}

int map_put_pointer(struct map *map, uint64_t key, const void *pointer)
{
	return map_put(map, key, (uintptr_t)pointer);
}

void map_remove(struct map *map, uint64_t key)
{
	if (!map_get(map, key))
		return;
	size_t mask = map->capacity - 1;
	size_t hole = (size_t)(probe(map, key) - map->entries);
	/* Pull later entries back, so that no probe stops early at the hole. */
	for (size_t i = (hole + 1) & mask; map->entries[i].value; i = (i + 1) & mask) {
		if (((i - home_of(map, map->entries[i].key)) & mask) >= ((i - hole) & mask)) {
			map->entries[hole] = map->entries[i];
			hole = i;
		}
	}
	map->entries[hole].value = 0;
	map->count--;
}

struct map_entry *map_entry_from(const struct map *map, size_t index)
{
	for (; index < map->capacity; index++)
		if (map->entries[index].value)
			return &map->entries[index];
	return NULL;
}
