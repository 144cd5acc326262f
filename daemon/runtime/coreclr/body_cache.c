#include "daemon/runtime/coreclr/body_cache.h"

#include "base/cleanup.h"
#include "base/hash.h"

#define SPAN_BYTES 2048 /* this much code shares one set of the cache */
#define SET_BITS 9
#define BODIES_PER_SET 8

static struct body *set_of(const struct body_cache *cache, uint64_t address)
{
	size_t set = hash_mix(0, address / SPAN_BYTES) >> (64 - SET_BITS);
	return &cache->bodies[set * BODIES_PER_SET];
}

void body_cache_deinit(struct body_cache *cache)
{
	free(TAKE_PTR(cache->bodies));
}

void body_cache_trim(struct body_cache *cache)
{
	if (!TAKE(cache->was_used, false))
		body_cache_deinit(cache);
}

const struct body *body_cache_find(struct body_cache *cache, uint64_t address)
{
	cache->was_used = true;
	if (!cache->bodies)
		return NULL;
	const struct body *set = set_of(cache, address);
	for (size_t i = 0; i < BODIES_PER_SET; i++)
		if (address - set[i].base - set[i].extent.begin <
		    set[i].extent.end - set[i].extent.begin)
			return &set[i];
	return NULL;
}

void body_cache_add(struct body_cache *cache, uint64_t address, const struct body *body)
{
	if (!cache->bodies)
		cache->bodies = calloc(BODIES_PER_SET << SET_BITS, sizeof(*cache->bodies));
	if (!cache->bodies || body_cache_find(cache, address))
		return;
	struct body *set = set_of(cache, address);
	memmove(set + 1, set, (BODIES_PER_SET - 1) * sizeof(*set));
	set[0] = *body;
}
