#include "daemon/unwind/page_cache.h"

#include "base/cleanup.h"
#include "base/hash.h"
#include "daemon/process/memory_lines.h"

/* Each address may be in either of two lines; a miss takes the one that was not used last. */
static size_t choose_line(struct page_cache *cache, uint64_t address)
{
	size_t set = hash_mix(0, address) >> (64 - PAGE_CACHE_SET_BITS);
	uint8_t way = cache->last_used[set];
	if (cache->tags[2 * set + way].address != address)
		way = !way;
	cache->last_used[set] = way;
	return 2 * set + way;
}

static int load_line(void *source, uint64_t address, const uint8_t **bytes)
{
	struct page_cache *cache = source;
	size_t line = choose_line(cache, address);
	struct page_cache_tag *tag = &cache->tags[line];
	bool present = tag->batch && tag->address == address;

	if (!cache->lines && !(cache->lines = malloc(PAGE_CACHE_LINES * sizeof(*cache->lines))))
		return -ENOMEM;
	*bytes = cache->lines[line];
	if (present && tag->batch == cache->batch)
		return tag->result;
	if (!cache->source_gone) {
		int r = memory_read(cache->source, address, cache->lines[line],
				    PAGE_CACHE_LINE_BYTES);
		if (r != -ESRCH) {
			*tag = (struct page_cache_tag){ address, cache->batch, r };
			return r;
		}
		cache->source_gone = true;
	}
	return present ? tag->result : -ESRCH;
}

static int read_cached(void *source, uint64_t address, void *out, size_t size)
{
	struct page_cache *cache = source;
	if (size >= PAGE_CACHE_LINE_BYTES)
		return memory_read(cache->source, address, out, size);
	return memory_read_lines(cache, load_line, PAGE_CACHE_LINE_BYTES, address, out, size);
}

void page_cache_init(struct page_cache *cache, const struct target_memory *source)
{
	*cache = (struct page_cache){
		.memory = { read_cached, cache },
		.source = source,
		.batch = 1,
	};
}

void page_cache_deinit(struct page_cache *cache)
{
	free(TAKE_PTR(cache->lines));
}

void page_cache_expire(struct page_cache *cache)
{
	cache->batch = cache->batch + 1 ?: 1;
}

void page_cache_trim(struct page_cache *cache)
{
	size_t n_held = 0, n_used = 0;
	for (size_t i = 0; i < PAGE_CACHE_LINES; i++) {
		n_held += cache->tags[i].batch != 0;
		n_used += cache->tags[i].batch > cache->trimmed_batch;
	}
	cache->trimmed_batch = cache->batch;
	if (n_used >= n_held / 2 || cache->source_gone)
		return;
	free(TAKE_PTR(cache->lines));
	memset(cache->tags, 0, sizeof(cache->tags));
}
