#include "daemon/recorder/recorder.h"

#include "base/log.h"
#include "base/timer.h"
#include "daemon/recorder/eviction.h"
#include "daemon/recorder/recording.h"

#include <systemd/sd-id128.h>

/* With the capture's delay and the sync, a crash costs less than 5 s. */
#define FLUSH_INTERVAL_NS (3 * NS_PER_SECOND)
#define TIMER_SLACK_NS (50 * NS_PER_MS)
/* The longest wait for history to expire. It is limited because the clock may be set meanwhile. */
#define LONGEST_SLEEP_NS (3600 * NS_PER_SECOND)

struct recorder {
	struct store store;
	struct recordings recordings;
	sd_event_source *timer;
	LIST_HEAD(, recorder_waiter) waiters;
};

void recorder_waiter_deinit(struct recorder_waiter *waiter)
{
	if (waiter->timer)
		LIST_REMOVE(waiter, link);
	waiter->timer = sd_event_source_disable_unref(waiter->timer);
}

static int on_waiter_due(sd_event_source *timer, uint64_t now_us, void *userdata)
{
	struct recorder_waiter *waiter = userdata;
	recorder_waiter_deinit(waiter);
	waiter->wake(waiter->userdata);
	return 0;
}

int recorder_wait(struct recorder *recorder, struct recorder_waiter *waiter, uint64_t deadline_ns,
		  void (*wake)(void *userdata), void *userdata)
{
	recorder_waiter_deinit(waiter);
	*waiter = (struct recorder_waiter){ .wake = wake, .userdata = userdata };
	uint64_t now = clock_now();
	int r = timer_start(recorder->store.event, &waiter->timer,
			    deadline_ns - MIN(now, deadline_ns), on_waiter_due, waiter);
	if (r >= 0)
		LIST_INSERT_HEAD(&recorder->waiters, waiter, link);
	return r;
}

/* Each waiter runs from its own timer, and so never inside one of the profiler's callbacks. */
static void wake_waiters(struct recorder *recorder)
{
	struct recorder_waiter *waiter;
	LIST_FOREACH(waiter, &recorder->waiters, link)
		timer_set(waiter->timer, 0);
}

static void wait_for_expiry(struct recorder *recorder)
{
	const struct recorder_settings *settings = &recorder->recordings.settings;
	uint64_t end = eviction_earliest_end(&recorder->store.catalog);
	if (end == UINT64_MAX || !settings->enabled || recorder->recordings.shutting_down)
		return;
	uint64_t now = clock_read(CLOCK_REALTIME), age = now - MIN(now, end);
	uint64_t left = settings->max_age_ns - MIN(settings->max_age_ns, age);
	timer_set_at_most(recorder->timer, MAX(MIN(left, LONGEST_SLEEP_NS), NS_PER_SECOND));
}

/* With nothing to record, the recorder sleeps until the next segment expires. */
static void reschedule(struct recorder *recorder)
{
	if (recorder->recordings.n_subscribed > 0)
		timer_set_at_most(recorder->timer, FLUSH_INTERVAL_NS);
	else if (recorder->store.waiting)
		store_save(&recorder->store);
	else
		wait_for_expiry(recorder);
}

static void on_flushed(struct store *store)
{
	struct recorder *recorder = CONTAINER_OF(store, struct recorder, store);
	wake_waiters(recorder);
	reschedule(recorder);
}

static void on_recordings_changed(struct recordings *recordings)
{
	struct recorder *recorder = CONTAINER_OF(recordings, struct recorder, recordings);
	wake_waiters(recorder);
	reschedule(recorder);
}

static int on_timer(sd_event_source *timer, uint64_t now_us, void *userdata)
{
	struct recorder *recorder = userdata;
	if (recorder->recordings.n_subscribed > 0)
		timer_set_at_most(recorder->timer, FLUSH_INTERVAL_NS);
	recordings_flush(&recorder->recordings);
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
	recorder->recordings =
		(struct recordings){ .store = &recorder->store, .changed = on_recordings_changed };

	sd_id128_t boot;
	int r = sd_id128_get_boot(&boot);
	if (r < 0)
		return log_failure(r,
				   "cannot read /proc/sys/kernel/random/boot_id: %s; mount /proc",
				   strerror(-r));
	snprintf(recorder->recordings.boot_id, sizeof(recorder->recordings.boot_id),
		 SD_ID128_UUID_FORMAT_STR, SD_ID128_FORMAT_VAL(boot));
	r = timer_new(event, &recorder->timer, TIMER_SLACK_NS, on_timer, recorder);
	if (r < 0)
		return log_failure(r, "cannot make the recorder's timer: %s", strerror(-r));
	r = store_init(&recorder->store, event, workers, state_dir, on_flushed);
	if (r < 0)
		return r;
	*out = TAKE_PTR(recorder);
	return 0;
}

void recorder_free(struct recorder *recorder)
{
	if (!recorder)
		return;
	recordings_deinit(&recorder->recordings);
	sd_event_source_disable_unref(recorder->timer);
	store_deinit(&recorder->store);
	free(recorder);
}

struct recordings *recorder_recordings(struct recorder *recorder)
{
	return &recorder->recordings;
}

void recorder_configure(struct recorder *recorder, const struct recorder_settings *settings)
{
	recorder->recordings.settings = *settings;
	recorder->store.max_bytes = settings->enabled ? settings->max_bytes : 0;
	recorder->store.max_age_ns = settings->enabled ? settings->max_age_ns : 0;
	recordings_update(&recorder->recordings);
	reschedule(recorder);
	if (settings->enabled)
		store_save(&recorder->store);
}

void recorder_target_ready(struct recorder *recorder, struct target *target)
{
	if (recordings_add(&recorder->recordings, target) < 0)
		log_warning("cannot record process %d: out of memory",
			    target_status(target)->process.pid);
	reschedule(recorder);
}

void recorder_target_gone(struct recorder *recorder, struct target *target)
{
	recordings_note_gone(&recorder->recordings, target);
}

void recorder_shut_down(struct recorder *recorder)
{
	recorder->recordings.shutting_down = true;
	recordings_update(&recorder->recordings);
	reschedule(recorder);
}

bool recorder_finished(const struct recorder *recorder)
{
	return recorder->recordings.n_subscribed == 0 && !recorder->store.writing &&
	       !recorder->store.waiting;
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
	while (newest > oldest && newest->interval_ns == 0)
		newest--;
	/* After the clock was set back, a reader labels the oldest samples by the later clock. */
	*first = oldest->start_ns +
		 (uint64_t)MIN(oldest->unix_offset_ns, history->least_unix_offset_ns);
	*last = segment_unix_time(newest, newest->end_ns);
}

void recorder_read_status(const struct recorder *recorder, struct recorder_status *status)
{
	const struct store *store = &recorder->store;
	*status = (struct recorder_status){
		.settings = recorder->recordings.settings,
		.disk_bytes = store->catalog.disk_bytes,
		.has_timer = sd_event_source_get_enabled(recorder->timer, NULL) > 0,
		.n_recording = recorder->recordings.n_subscribed,
		.n_samples = store->counters.n_samples,
		.n_bytes_written = store->counters.n_bytes_written,
		.n_dropped = store->counters.n_dropped,
		.n_damaged = store->counters.n_damaged,
	};
	if (recorder->recordings.settings.enabled) {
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
				       .this_boot = !strcmp(description.boot_id,
							    recorder->recordings.boot_id),
				       .disk_bytes = history->disk_bytes,
				       .interval_ns = description.interval_ns,
				       .process = description.process,
				       .runtime = description.runtime,
				       .has_ending = history_last_segment(history)->has_ending,
				       .ending = history_last_segment(history)->ending };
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
		history ? recordings_refresh(&recorder->recordings, history->target_id) : NULL;
	return !recording || recording_catch_up(recording, time_ns);
}
