#include "daemon/causes/heap_watch.h"

#include "base/hash.h"

/* Each of the two jobs takes at most one part in so many of a core. */
#define PAUSE_FACTOR 1500
#define CENSUS_MIN_BYTES (2 << 20)
#define CENSUS_MIN_GAP_NS (2 * NS_PER_SECOND)
#define CENSUS_MAX_GAP_NS (60 * NS_PER_SECOND) /* while collections go on */
#define CENSUS_CHANGE_BYTES (512 << 10)
#define CENSUS_CHANGE_PARTS 200
#define CENSUS_RECORD_PARTS 8
#define RECORD_PAUSE_FACTOR 150

/*
 * A heap that sets a record gets its census sooner, so a slow machine finds a new leak as soon as a
 * fast one. That stays cheap: a heap that doubles sets only six such records.
 */
static uint64_t least_gap_ns(const struct heap_watch *watch, uint64_t size)
{
	bool is_record = size > watch->record_bytes + watch->record_bytes / CENSUS_RECORD_PARTS;
	uint64_t factor = is_record ? RECORD_PAUSE_FACTOR : PAUSE_FACTOR;
	return MAX(CENSUS_MIN_GAP_NS, watch->census_cost_ns * factor);
}

bool heap_watch_census_is_due(const struct heap_watch *watch, const struct values *totals,
			      uint64_t size, uint64_t now)
{
	uint64_t gap_ns = now - watch->census_ns;
	uint64_t change = MAX(size, watch->census_bytes) - MIN(size, watch->census_bytes);
	if (size < CENSUS_MIN_BYTES || gap_ns < least_gap_ns(watch, size))
		return false;
	/* What a full collection leaves is what tells a leak from garbage. */
	return change > MAX(CENSUS_CHANGE_BYTES, size / CENSUS_CHANGE_PARTS) ||
	       totals->at[METRIC_FULL_COLLECTIONS] != watch->census_full_collections ||
	       (totals->at[METRIC_COLLECTIONS] != watch->census_collections &&
		gap_ns > CENSUS_MAX_GAP_NS);
}

/* Whether objects may have moved since `before` was read. */
static bool has_collected(struct collector *collector, const struct values *before)
{
	struct values after = { 0 };
	return collector_is_paused(collector) || collector_read_totals(collector, &after) < 0 ||
	       after.at[METRIC_COLLECTIONS] != before->at[METRIC_COLLECTIONS];
}

static void take_census(struct heap_watch *watch, struct collector *collector,
			struct type_cache *types, const struct regions *regions,
			const struct values *totals, struct event_list *events)
{
	uint64_t now = clock_now(), started_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	uint64_t n_full = totals->at[METRIC_FULL_COLLECTIONS];
	_cleanup_(event_list_deinit) struct event_list found = { 0 };
	census_take(types, regions, hash_mix(0, now), n_full, &found);
	watch->census_ns = now;
	watch->census_cost_ns = clock_read(CLOCK_THREAD_CPUTIME_ID) - started_ns;
	watch->record_bytes = MAX(watch->record_bytes, census_size(regions));

	/* A young collection moves little of what a census reads, but a full one moves it all. */
	struct values after = { 0 };
	if (collector_read_totals(collector, &after) < 0 ||
	    after.at[METRIC_FULL_COLLECTIONS] != n_full)
		return;
	watch->census_bytes = census_size(regions);
	watch->census_collections = totals->at[METRIC_COLLECTIONS];
	watch->census_full_collections = n_full;
	if (found.count > 0)
		values_set(&found.items[0].values, CENSUS_FALL_BYTES, TAKE(watch->fall_bytes, 0));
	watch->peak_bytes = watch->census_bytes;
	for (size_t i = 0; i < found.count; i++)
		event_list_add(events, &found.items[i]);
}

void heap_watch_update(struct heap_watch *watch, struct collector *collector,
		       struct type_cache *types, struct values *values, struct event_list *events)
{
	uint64_t now = clock_now();
	if (now < watch->next_listing_ns || collector_is_paused(collector))
		return;
	_cleanup_(regions_deinit) struct regions regions = { 0 };
	uint64_t started_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	int r = collector_list_regions(collector, &regions);
	watch->next_listing_ns =
		now + (clock_read(CLOCK_THREAD_CPUTIME_ID) - started_ns) * PAUSE_FACTOR;
	if (r < 0 || has_collected(collector, values))
		return;

	uint64_t size = 0;
	for (size_t i = 0; i < regions.count; i++)
		size += regions.items[i].end - regions.items[i].start;
	values_set(values, METRIC_HEAP_BYTES, size);
	regions_find_bounds(&regions, &watch->start, &watch->end);
	uint64_t old_bytes = census_size(&regions);
	watch->peak_bytes = MAX(watch->peak_bytes, old_bytes);
	watch->fall_bytes = MAX(watch->fall_bytes, watch->peak_bytes - old_bytes);
	if (types->runtime->kind->name_type &&
	    heap_watch_census_is_due(watch, values, old_bytes, now))
		take_census(watch, collector, types, &regions, values, events);
}
