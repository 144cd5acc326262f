#include "daemon/recorder/recorder.h"

#include "base/log.h"
#include "base/timer.h"
#include "daemon/recorder/eviction.h"
#include "daemon/recorder/recording.h"

#include <systemd/sd-id128.h>

/* With the capture's delay and the sync, a crash costs less than 5 s. */
#define FLUSH_INTERVAL_NS (3 * NS_PER_SECOND)
#define TIMER_SLACK_NS (50 * NS_PER_MS)
/* The clock may be set while we wait for history to expire. */
#define LONGEST_SLEEP_NS (3600 * NS_PER_SECOND)
/* Removing a segment should take a small bite out of a target's share. */
#define SEGMENTS_PER_SHARE 8
#define SMALLEST_SEGMENT_BYTES 3000

static void wait_for_expiry(struct recorder *recorder)
{
	uint64_t end = eviction_earliest_end(&recorder->store.catalog);
	if (end == UINT64_MAX || !recorder->settings.enabled || recorder->shutting_down)
		return;
	uint64_t now = clock_read(CLOCK_REALTIME), age = now - MIN(now, end);
	uint64_t left = recorder->settings.max_age_ns - MIN(recorder->settings.max_age_ns, age);
	timer_set_at_most(recorder->timer, MAX(MIN(left, LONGEST_SLEEP_NS), NS_PER_SECOND));
}

void recorder_reschedule(struct recorder *recorder)
{
	if (recorder->n_subscriptions > 0)
		timer_set_at_most(recorder->timer, FLUSH_INTERVAL_NS);
	else if (recorder->store.waiting)
		store_save(&recorder->store);
	else
		wait_for_expiry(recorder);
}

static void on_store_idle(struct store *store)
{
	recorder_reschedule(CONTAINER_OF(store, struct recorder, store));
}

static int on_timer(sd_event_source *timer, uint64_t now_us, void *userdata)
{
	struct recorder *recorder = userdata;
	uint64_t share = recorder->settings.max_bytes / MAX(recorder->n_subscriptions, 1);
	if (recorder->n_subscriptions > 0)
		timer_set_at_most(recorder->timer, FLUSH_INTERVAL_NS);
	MAP_FOREACH(entry, &recorder->recordings) {
		struct recording *recording = entry->pointer;
		if (!recording->subscription)
			continue;
		if (recording->tape.encoder.n_samples > 0)
			recording_check_owner(recording);
		tape_advance(&recording->tape, target_settled_until(recording->target), 0);
		tape_flush(&recording->tape,
			   MAX(share / SEGMENTS_PER_SHARE, SMALLEST_SEGMENT_BYTES));
	}
	store_save(&recorder->store);
	return 0;
}

DEFINE_CLEANUP(struct recorder *, recorder_free)

int recorder_new(struct recorder **out, sd_event *event, struct workers *workers,
		 const char *state_dir)
{
	_cleanup_(recorder_freep) struct recorder *recorder = calloc(1, sizeof(*recorder));
	if (!recorder)
		return -ENOMEM;
	recorder->store.folder = -1;

	sd_id128_t boot;
	int r = sd_id128_get_boot(&boot);
	if (r < 0)
		return log_failure(r,
				   "cannot read /proc/sys/kernel/random/boot_id: %s; mount /proc",
				   strerror(-r));
	snprintf(recorder->boot_id, sizeof(recorder->boot_id), SD_ID128_UUID_FORMAT_STR,
		 SD_ID128_FORMAT_VAL(boot));
	r = timer_new(event, &recorder->timer, TIMER_SLACK_NS, on_timer, recorder);
	if (r < 0)
		return log_failure(r, "cannot make the recorder's timer: %s", strerror(-r));
	r = store_init(&recorder->store, workers, state_dir, on_store_idle);
	if (r < 0)
		return r;
	*out = TAKE_PTR(recorder);
	return 0;
}

void recorder_free(struct recorder *recorder)
{
	if (!recorder)
		return;
	for (struct map_entry *entry; (entry = map_entry_from(&recorder->recordings, 0));)
		recording_free(entry->pointer);
	map_deinit(&recorder->recordings);
	sd_event_source_disable_unref(recorder->timer);
	store_deinit(&recorder->store);
	free(recorder);
}

/* A recording whose target has gone still has a subscription, so none is freed here. */
static void update_all(struct recorder *recorder)
{
	MAP_FOREACH(entry, &recorder->recordings)
		recording_update(entry->pointer);
	recorder_reschedule(recorder);
}

void recorder_configure(struct recorder *recorder, const struct recorder_settings *settings)
{
	recorder->settings = *settings;
	recorder->store.max_bytes = settings->enabled ? settings->max_bytes : 0;
	recorder->store.max_age_ns = settings->enabled ? settings->max_age_ns : 0;
	update_all(recorder);
	if (settings->enabled)
		store_save(&recorder->store);
}

void recorder_target_ready(struct recorder *recorder, struct target *target)
{
	struct recording *recording = recording_new(recorder, target);
	if (!recording) {
		log_warning("cannot record process %d: out of memory",
			    target_status(target)->process.pid);
		return;
	}
	recording_update(recording);
	recorder_reschedule(recorder);
}

void recorder_target_gone(struct recorder *recorder, struct target *target)
{
	struct recording *recording =
		map_get_pointer(&recorder->recordings, target_status(target)->id);
	if (!recording)
		return;
	recording->target_gone = true;
	recording_update(recording);
}

void recorder_shut_down(struct recorder *recorder)
{
	recorder->shutting_down = true;
	update_all(recorder);
}

bool recorder_finished(const struct recorder *recorder)
{
	return recorder->n_subscriptions == 0 && !recorder->store.busy && !recorder->store.waiting;
}

bool recorder_loaded(const struct recorder *recorder)
{
	return recorder->store.loaded;
}

/* Segments that could not be read are empty, and say nothing of how far history reaches. */
static void measure_reach(const struct history *history, uint64_t *first, uint64_t *last)
{
	const struct segment *oldest = history->segments;
	const struct segment *newest = oldest + history->n_segments - 1;
	while (oldest < newest && oldest->end_ns == oldest->start_ns)
		oldest++;
	while (newest > oldest && newest->end_ns == newest->start_ns)
		newest--;
	*first = segment_unix_time(oldest, oldest->start_ns);
	*last = segment_unix_time(newest, newest->end_ns);
}

void recorder_read_status(const struct recorder *recorder, struct recorder_status *status)
{
	const struct store *store = &recorder->store;
	*status = (struct recorder_status){
		.settings = recorder->settings,
		.disk_bytes = store->catalog.disk_bytes,
		.n_recording = recorder->n_subscriptions,
		.n_samples = store->counters.n_samples,
		.n_bytes_written = store->counters.n_bytes_written,
		.n_dropped = store->counters.n_dropped,
		.n_damaged = store->counters.n_damaged,
	};
	if (recorder->settings.enabled) {
		status->error = store->counters.error;
		status->state = status->error ? RECORDER_PAUSED : RECORDER_RECORDING;
	}
	MAP_FOREACH(entry, &store->catalog.histories) {
		const struct history *history = entry->pointer;
		if (history->description.size == 0)
			continue;
		uint64_t first, last;
		measure_reach(history, &first, &last);
		if (status->n_histories++ == 0 || first < status->oldest_unix_ns)
			status->oldest_unix_ns = first;
	}
}

static bool describe(const struct recorder *recorder, const struct history *history,
		     struct history_info *info)
{
	struct description description;
	if (!history || format_read_description(&history->description, &description) < 0)
		return false;
	*info = (struct history_info){ .id = history->id,
				       .target_id = history->target_id,
				       .this_boot = !strcmp(description.boot_id, recorder->boot_id),
				       .disk_bytes = history->disk_bytes,
				       .interval_ns = description.interval_ns,
				       .process = description.process,
				       .runtime = description.runtime };
	memcpy(info->boot_id, description.boot_id, sizeof(info->boot_id));
	measure_reach(history, &info->first_unix_ns, &info->last_unix_ns);
	return true;
}

bool recorder_next_history(const struct recorder *recorder, size_t *position,
			   struct history_info *info)
{
	const struct map *histories = &recorder->store.catalog.histories;
	for (const struct map_entry *entry; (entry = map_entry_from(histories, *position));) {
		*position = (size_t)(entry - histories->entries) + 1;
		if (describe(recorder, entry->pointer, info))
			return true;
	}
	return false;
}

bool recorder_find_history(const struct recorder *recorder, uint64_t id, struct history_info *info)
{
	return describe(recorder, catalog_find_history(&recorder->store.catalog, id), info);
}

bool recorder_catch_up(struct recorder *recorder, uint64_t id, uint64_t time_ns)
{
	const struct history *history = catalog_find_history(&recorder->store.catalog, id);
	struct recording *recording =
		history ? map_get_pointer(&recorder->recordings, history->target_id) : NULL;
	if (!recording || target_settled_until(recording->target) >= time_ns)
		return true;
	recording_hurry(recording);
	return false;
}
