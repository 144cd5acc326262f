#include "symbols/metadata/block_cache.h"

#include "base/cleanup.h"
#include "base/hash.h"

void block_cache_deinit(struct block_cache *cache)
{
	free(cache->rooms);
	*cache = (struct block_cache){ 0 };
}

void block_cache_trim(struct block_cache *cache)
{
	if (TAKE(cache->n_used, 0) < cache->n_rooms / 2)
		return block_cache_deinit(cache);
	for (size_t set = 0; cache->rooms && set < BLOCK_CACHE_SETS; set++)
		for (size_t way = 0; way < BLOCK_CACHE_WAYS; way++)
			cache->sets[set][way].was_used = false;
}

static bool holds(const struct cached_block *block, uint64_t address)
{
	return block->is_filled && block->address == address;
}

static int fill(struct block_cache *cache, struct cached_block *block,
		const struct target_memory *memory, uint64_t address)
{
	if (!cache->rooms)
		cache->rooms = malloc(sizeof(*cache->rooms) * BLOCK_CACHE_SETS * BLOCK_CACHE_WAYS);
	if (!cache->rooms)
		return -ENOMEM;
	block->room = block->room ?: ++cache->n_rooms;
	block->address = address;
	int r = memory_read(memory, address, cache->rooms[block->room - 1], BLOCK_CACHE_BLOCK_SIZE);
	block->is_filled = r >= 0;
	return r;
}

static int find_block(struct block_cache *cache, const struct target_memory *memory,
		      uint64_t address, const uint8_t **bytes)
{
	struct cached_block *set = cache->sets[(hash_mix(0, address) >> 32) % BLOCK_CACHE_SETS];
	size_t way = 0;
	while (way < BLOCK_CACHE_WAYS - 1 && !holds(&set[way], address))
		way++;
	int r = holds(&set[way], address) ? 0 : fill(cache, &set[way], memory, address);
	if (r < 0)
		return r;
	struct cached_block block = set[way];
	cache->n_used += !TAKE(block.was_used, true);
	for (; way > 0; way--)
		set[way] = set[way - 1];
	set[0] = block;
	*bytes = cache->rooms[block.room - 1];
	return 0;
}

int block_cache_read(struct block_cache *cache, const struct target_memory *memory,
		     uint64_t address, void *out, size_t size)
{
	for (size_t done = 0; done < size;) {
		size_t offset = (address + done) % BLOCK_CACHE_BLOCK_SIZE;
		size_t part = MIN(size - done, BLOCK_CACHE_BLOCK_SIZE - offset);
		const uint8_t *block = NULL;
		int r = find_block(cache, memory, address + done - offset, &block);
		if (r < 0)
			return r;
		memcpy((uint8_t *)out + done, block + offset, part);
		done += part;
	}
	return 0;
}
