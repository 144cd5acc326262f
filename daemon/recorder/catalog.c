#include "daemon/recorder/catalog.h"

#include "base/array.h"
#include "base/hash.h"

/* A file takes whole blocks, and an entry in its folder. */
#define BLOCK_SIZE 4096
#define FOLDER_ENTRY_SIZE 128
/* Small synced appends scatter a file, and ext4 then needs further blocks to list its extents. */
#define EXTENTS_IN_INODE 4
#define EXTENTS_PER_BLOCK 256

static uint64_t disk_cost(uint32_t size)
{
	uint64_t n_blocks = howmany((uint64_t)size, BLOCK_SIZE);
	if (n_blocks > EXTENTS_IN_INODE)
		n_blocks += howmany(n_blocks, EXTENTS_PER_BLOCK);
	return size > 0 ? n_blocks * BLOCK_SIZE + FOLDER_ENTRY_SIZE : 0;
}

static void history_free(struct history *history)
{
	buffer_deinit(&history->description);
	free(history->segments);
	free(history);
}

void catalog_deinit(struct catalog *catalog)
{
	MAP_FOREACH(entry, &catalog->histories)
		history_free(entry->pointer);
	map_deinit(&catalog->histories);
	catalog->disk_bytes = 0;
}

struct history *catalog_find_history(const struct catalog *catalog, uint64_t id)
{
	return map_get_pointer(&catalog->histories, id);
}

/* The first segment that starts at or after `start_ns`. */
static size_t position_of(const struct history *history, uint64_t start_ns)
{
	return ARRAY_COUNT_LEADING(history->n_segments, i,
				   history->segments[i].start_ns < start_ns);
}

struct segment *catalog_find(const struct catalog *catalog, struct segment_key key)
{
	struct history *history = catalog_find_history(catalog, key.history_id);
	if (!history)
		return NULL;
	size_t i = position_of(history, key.start_ns);
	bool found = i < history->n_segments && history->segments[i].start_ns == key.start_ns;
	return found ? &history->segments[i] : NULL;
}

static void describe(struct history *history, const struct buffer *bytes)
{
	struct description description;
	if (format_read_description(bytes, &description) < 0)
		return;
	history->service = hash_string(description.process.uid, description.process.name);
	buffer_clear(&history->description);
	buffer_append(&history->description, bytes->bytes, bytes->size);
}

static struct history *add_history(struct catalog *catalog, uint64_t id)
{
	struct history *history = calloc(1, sizeof(*history));
	if (!history)
		return NULL;
	history->id = id;
	history->least_unix_offset_ns = INT64_MAX;
	if (ARRAY_RESERVE(history->segments, history->segments_capacity, 1) < 0 ||
	    map_put_pointer(&catalog->histories, id, history) < 0) {
		history_free(history);
		return NULL;
	}
	return history;
}

static void note_offset(struct history *history, const struct segment *segment)
{
	if (segment->interval_ns > 0)
		history->least_unix_offset_ns =
			MIN(history->least_unix_offset_ns, segment->unix_offset_ns);
}

int catalog_add(struct catalog *catalog, uint64_t history_id, const struct segment *segment,
		const struct buffer *description)
{
	if (catalog_find(catalog, (struct segment_key){ history_id, segment->start_ns }))
		return -EEXIST;
	struct history *history =
		catalog_find_history(catalog, history_id) ?: add_history(catalog, history_id);
	if (!history || ARRAY_RESERVE(history->segments, history->segments_capacity,
				      history->n_segments + 1) < 0)
		return -ENOMEM;
	size_t i = position_of(history, segment->start_ns);
	if (i == history->n_segments || history->description.size == 0)
		describe(history, description);
	memmove(&history->segments[i + 1], &history->segments[i],
		(history->n_segments++ - i) * sizeof(*segment));
	history->segments[i] = *segment;
	note_offset(history, segment);
	history->disk_bytes += disk_cost(segment->size);
	catalog->disk_bytes += disk_cost(segment->size);
	return 0;
}

int catalog_merge(struct catalog *catalog, const struct catalog *other)
{
	MAP_FOREACH(entry, &other->histories) {
		const struct history *history = entry->pointer;
		for (size_t i = 0; i < history->n_segments; i++)
			if (catalog_add(catalog, history->id, &history->segments[i],
					&history->description) == -ENOMEM)
				return -ENOMEM;
	}
	return 0;
}

void catalog_resize(struct catalog *catalog, struct segment_key key, uint32_t size)
{
	struct segment *segment = catalog_find(catalog, key);
	uint64_t growth = disk_cost(size) - disk_cost(segment->size);
	segment->size = size;
	catalog_find_history(catalog, key.history_id)->disk_bytes += growth;
	catalog->disk_bytes += growth;
}

void catalog_remove(struct catalog *catalog, struct segment_key key)
{
	struct history *history = catalog_find_history(catalog, key.history_id);
	size_t i = position_of(history, key.start_ns);
	catalog_resize(catalog, key, 0);
	memmove(&history->segments[i], &history->segments[i + 1],
		(--history->n_segments - i) * sizeof(struct segment));
	if (history->n_segments == 0) {
		map_remove(&catalog->histories, history->id);
		history_free(history);
		return;
	}
	history->least_unix_offset_ns = INT64_MAX;
	for (i = 0; i < history->n_segments; i++)
		note_offset(history, &history->segments[i]);
}

void catalog_remove_saved(struct catalog *catalog)
{
	struct catalog old = TAKE(*catalog, (struct catalog){ 0 });
	MAP_FOREACH(entry, &old.histories) {
		const struct history *history = entry->pointer;
		for (size_t i = 0; i < history->n_segments; i++)
			if (history->segments[i].saved_size == 0 &&
			    catalog_add(catalog, history->id, &history->segments[i],
					&history->description) == 0)
				catalog_find_history(catalog, history->id)->target_id =
					history->target_id;
	}
	catalog_deinit(&old);
}
