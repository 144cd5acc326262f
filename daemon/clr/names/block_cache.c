#include "daemon/clr/names/block_cache.h"

#include "base/cleanup.h"
#include "base/hash.h"

struct cached_block {
	uint64_t address;
	uint8_t bytes[BLOCK_CACHE_BLOCK_SIZE];
};

void block_cache_deinit(struct block_cache *cache)
{
	for (size_t i = 0; i < BLOCK_CACHE_BLOCKS; i++)
		free(TAKE_PTR(cache->blocks[i]));
}

static int find_block(struct block_cache *cache, const struct target_memory *memory,
		      uint64_t address, const struct cached_block **out)
{
	struct cached_block **slot = &cache->blocks[hash_mix(0, address) % BLOCK_CACHE_BLOCKS];
	if (!*slot || (*slot)->address != address) {
		_cleanup_free_ struct cached_block *block = TAKE_PTR(*slot);
		block = block ?: malloc(sizeof(*block));
		if (!block)
			return -ENOMEM;
		int r = memory_read(memory, address, block->bytes, sizeof(block->bytes));
		if (r < 0)
			return r;
		block->address = address;
		*slot = TAKE_PTR(block);
	}
	*out = *slot;
	return 0;
}

int block_cache_read(struct block_cache *cache, const struct target_memory *memory,
		     uint64_t address, void *out, size_t size)
{
	for (size_t done = 0; done < size;) {
		size_t offset = (address + done) % BLOCK_CACHE_BLOCK_SIZE;
		size_t part = MIN(size - done, BLOCK_CACHE_BLOCK_SIZE - offset);
		const struct cached_block *block = NULL;
		int r = find_block(cache, memory, address + done - offset, &block);
		if (r < 0)
			return r;
		memcpy((uint8_t *)out + done, block->bytes + offset, part);
		done += part;
	}
	return 0;
}
