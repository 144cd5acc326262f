#include "daemon/recorder/eviction.h"

static uint64_t end_of(const struct segment *segment)
{
	return segment_unix_time(segment, segment->end_ns);
}

/* Of two histories, the one whose oldest segment ended first. */
static const struct history *older(const struct history *best, const struct history *other)
{
	return !best || end_of(other->segments) < end_of(best->segments) ? other : best;
}

static const struct history *oldest(const struct catalog *catalog)
{
	const struct history *best = NULL;
	MAP_FOREACH(entry, &catalog->histories)
		best = older(best, entry->pointer);
	return best;
}

uint64_t eviction_earliest_end(const struct catalog *catalog)
{
	const struct history *history = oldest(catalog);
	return history ? end_of(history->segments) : UINT64_MAX;
}

static uint64_t last_end_of(const struct history *history)
{
	return end_of(&history->segments[history->n_segments - 1]);
}

/* Chooses within the service that has the most ended histories, which a crash loop would be. */
static const struct history *first_to_have_ended(const struct catalog *catalog)
{
	_cleanup_(map_deinit) struct map counts = { 0 };
	uint64_t most = 0;
	MAP_FOREACH(entry, &catalog->histories) {
		const struct history *history = entry->pointer;
		uint64_t count = map_get(&counts, history->service) + 1;
		if (!history->target_id && map_put(&counts, history->service, count) == 0)
			most = MAX(most, count);
	}

	const struct history *best = NULL;
	MAP_FOREACH(entry, &catalog->histories) {
		const struct history *history = entry->pointer;
		if (!history->target_id && map_get(&counts, history->service) == most &&
		    (!best || last_end_of(history) < last_end_of(best)))
			best = history;
	}
	return best;
}

/*
 * The oldest of the histories that hold at least an equal share. Shares are compared first between
 * services, so that a crash loop counts once, and then between each service's processes.
 */
static const struct history *oldest_over_its_share(const struct catalog *catalog)
{
	_cleanup_(map_deinit) struct map bytes = { 0 }, counts = { 0 };
	MAP_FOREACH(entry, &catalog->histories) {
		const struct history *history = entry->pointer;
		uint64_t service = history->service;
		if (history->disk_bytes > 0 &&
		    (map_put(&bytes, service, map_get(&bytes, service) + history->disk_bytes) < 0 ||
		     map_put(&counts, service, map_get(&counts, service) + 1) < 0))
			return oldest(catalog);
	}
	const struct history *best = NULL;
	MAP_FOREACH(entry, &catalog->histories) {
		const struct history *history = entry->pointer;
		uint64_t service_bytes = map_get(&bytes, history->service);
		if (service_bytes * bytes.count >= catalog->disk_bytes &&
		    history->disk_bytes * map_get(&counts, history->service) >= service_bytes)
			best = older(best, history);
	}
	return best;
}

bool eviction_choose(const struct catalog *catalog, uint64_t max_bytes,
		     uint64_t expired_before_unix_ns, struct segment_key *victim)
{
	const struct history *history = oldest(catalog);
	if (history && end_of(history->segments) >= expired_before_unix_ns)
		history = NULL;
	if (!history && catalog->histories.count > RECORDER_MAX_HISTORIES)
		history = first_to_have_ended(catalog);
	if (!history && catalog->disk_bytes > max_bytes)
		history = oldest_over_its_share(catalog);
	if (history)
		*victim = (struct segment_key){ history->id, history->segments[0].start_ns };
	return history;
}
