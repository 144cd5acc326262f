#include "daemon/recorder/eviction.h"

/* So long before an abnormal end, history is the last to go. */
#define LAST_MOMENTS_NS (600 * NS_PER_SECOND)
/* Past this share of the cap it goes after all, or a crash loop would crowd out everything else. */
#define LAST_MOMENTS_MAX_PERCENT 75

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
	return end_of(history_last_segment(history));
}

/* Whether nothing is left of the history but the minutes before an abnormal end. */
static bool is_last_moments(const struct history *history)
{
	const struct segment *last = history_last_segment(history);
	return last->has_ending && ending_is_abnormal(last->ending) &&
	       history->segments[0].end_ns + LAST_MOMENTS_NS > last->end_ns;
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
		if (history->target_id || map_get(&counts, history->service) != most)
			continue;
		int spared = best ? is_last_moments(history) - is_last_moments(best) : -1;
		if (spared < 0 || (spared == 0 && last_end_of(history) < last_end_of(best)))
			best = history;
	}
	return best;
}

/*
 * The oldest of the histories that hold at least an equal share. Shares are compared first between
 * services, so that a crash loop counts once, and then between each service's processes. It looks
 * either at the histories that are last moments, or at all others.
 */
static const struct history *oldest_over_its_share(const struct catalog *catalog, bool last_moments)
{
	_cleanup_(map_deinit) struct map bytes = { 0 }, counts = { 0 };
	uint64_t total_bytes = 0;
	MAP_FOREACH(entry, &catalog->histories) {
		const struct history *history = entry->pointer;
		uint64_t service = history->service;
		if (history->disk_bytes == 0 || is_last_moments(history) != last_moments)
			continue;
		total_bytes += history->disk_bytes;
		if (map_put(&bytes, service, map_get(&bytes, service) + history->disk_bytes) < 0 ||
		    map_put(&counts, service, map_get(&counts, service) + 1) < 0)
			return oldest(catalog);
	}
	const struct history *best = NULL;
	MAP_FOREACH(entry, &catalog->histories) {
		const struct history *history = entry->pointer;
		uint64_t service_bytes = map_get(&bytes, history->service);
		if (is_last_moments(history) == last_moments && service_bytes > 0 &&
		    service_bytes * bytes.count >= total_bytes &&
		    history->disk_bytes * map_get(&counts, history->service) >= service_bytes)
			best = older(best, history);
	}
	return best;
}

static const struct history *choose_by_size(const struct catalog *catalog, uint64_t max_bytes)
{
	uint64_t spared_bytes = 0;
	MAP_FOREACH(entry, &catalog->histories) {
		const struct history *history = entry->pointer;
		spared_bytes += is_last_moments(history) ? history->disk_bytes : 0;
	}
	return oldest_over_its_share(catalog,
				     spared_bytes > max_bytes / 100 * LAST_MOMENTS_MAX_PERCENT);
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
		history = choose_by_size(catalog, max_bytes);
	if (history)
		*victim = (struct segment_key){ history->id, history->segments[0].start_ns };
	return history;
}
