#include "symbols/metadata/block_cache.h"

#include "base/cleanup.h"
#include "base/hash.h"

#include <stdbool.h>

void block_cache_deinit(struct block_cache *cache)
{
	for (size_t set = 0; set < BLOCK_CACHE_SETS; set++)
		for (size_t way = 0; way < BLOCK_CACHE_WAYS; way++)
			free(TAKE_PTR(cache->sets[set][way].bytes));
}

static bool holds(const struct cached_block *block, uint64_t address)
{
	return block->bytes && block->address == address;
}

static int fill(struct cached_block *block, const struct target_memory *memory, uint64_t address)
{
	_cleanup_free_ uint8_t *bytes = TAKE_PTR(block->bytes);
	bytes = bytes ?: malloc(BLOCK_CACHE_BLOCK_SIZE);
	if (!bytes)
		return -ENOMEM;
	int r = memory_read(memory, address, bytes, BLOCK_CACHE_BLOCK_SIZE);
	if (r < 0)
		return r;
	*block = (struct cached_block){ address, TAKE_PTR(bytes) };
	return 0;
}

static int find_block(struct block_cache *cache, const struct target_memory *memory,
		      uint64_t address, struct cached_block *out)
{
	struct cached_block *set = cache->sets[(hash_mix(0, address) >> 32) % BLOCK_CACHE_SETS];
	size_t way = 0;
	while (way < BLOCK_CACHE_WAYS - 1 && !holds(&set[way], address))
		way++;
	int r = holds(&set[way], address) ? 0 : fill(&set[way], memory, address);
	if (r < 0)
		return r;
	*out = set[way];
	memmove(set + 1, set, way * sizeof(*set));
	set[0] = *out;
	return 0;
}

int block_cache_read(struct block_cache *cache, const struct target_memory *memory,
		     uint64_t address, void *out, size_t size)
{
	for (size_t done = 0; done < size;) {
		size_t offset = (address + done) % BLOCK_CACHE_BLOCK_SIZE;
		size_t part = MIN(size - done, BLOCK_CACHE_BLOCK_SIZE - offset);
		struct cached_block block = { 0 };
		int r = find_block(cache, memory, address + done - offset, &block);
		if (r < 0)
			return r;
		memcpy((uint8_t *)out + done, block.bytes + offset, part);
		done += part;
	}
	return 0;
}
