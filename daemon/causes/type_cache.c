#include "daemon/causes/type_cache.h"

#define TYPE_HAS_ITEMS 0x80000000
#define OBJECT_MIN_BYTES 22 /* a string's, before it is rounded up */
#define FILLER_BYTES 24

/* An address at which there is no type has this entry. */
static struct known_type no_type;

static void forget(struct type_cache *cache)
{
	MAP_FOREACH(entry, &cache->by_address)
		if (entry->pointer != &no_type)
			free(entry->pointer);
	map_clear(&cache->by_address);
	cache->has_passing_entries = false;
}

void type_cache_deinit(struct type_cache *cache)
{
	forget(cache);
	map_deinit(&cache->by_address);
}

void type_cache_start_batch(struct type_cache *cache)
{
	if (cache->has_passing_entries)
		forget(cache);
}

const struct frame *type_cache_make_frame(const struct type_cache *cache, const char *name)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	buffer_printf(&text, TYPE_FRAME_PREFIX "%s]", name);
	const struct function wanted = { .kind = FRAME_MARKER, .name = buffer_string(&text) };
	return &function_intern(cache->context->functions, &wanted)->frame;
}

static bool read_type(struct type_cache *cache, uint64_t address, struct known_type *out)
{
	const struct runtime_kind *kind = cache->runtime->kind;
	uint32_t sizes[2];
	if (!kind->name_type ||
	    memory_read(cache->context->memory, address, sizes, sizeof(sizes)) < 0 ||
	    sizes[1] < OBJECT_MIN_BYTES)
		return false;
	*out = (struct known_type){ .base_bytes = sizes[1],
				    .item_bytes =
					    sizes[0] & TYPE_HAS_ITEMS ? (uint16_t)sizes[0] : 0 };
	_cleanup_(buffer_deinit) struct buffer name = { 0 };
	int r = kind->name_type(cache->runtime, address, &name);
	cache->has_passing_entries |= r > 0;
	if (r >= 0)
		out->frame = type_cache_make_frame(cache, buffer_string(&name));
	/* The filler is laid out as an array of bytes, but has no name. */
	return r >= 0 || (out->base_bytes == FILLER_BYTES && out->item_bytes == 1);
}

const struct known_type *type_cache_find(struct type_cache *cache, uint64_t address)
{
	const struct known_type *known = map_get_pointer(&cache->by_address, address);
	if (known)
		return known == &no_type ? NULL : known;
	if (cache->by_address.count >= TYPE_CACHE_MAX_TYPES)
		forget(cache);

	_cleanup_free_ struct known_type *type = malloc(sizeof(*type));
	if (type && read_type(cache, address, type))
		return map_put_pointer(&cache->by_address, address, type) < 0 ? NULL
									      : TAKE_PTR(type);
	map_put_pointer(&cache->by_address, address, &no_type);
	return NULL;
}

const struct frame *type_cache_frame(struct type_cache *cache, uint64_t address)
{
	const struct known_type *type = address ? type_cache_find(cache, address) : NULL;
	if (type && type->frame)
		return type->frame;
	/* The failure may have been a passing one, and must not stand for every later sample. */
	if (!type)
		map_remove(&cache->by_address, address);
	return type_cache_make_frame(cache, UNKNOWN_TYPE_NAME);
}
