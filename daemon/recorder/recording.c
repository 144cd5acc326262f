#include "daemon/recorder/recording.h"

#include "base/log.h"

/* History is removed a segment at a time, so a segment must be a small part of a target's share. */
#define SEGMENTS_PER_SHARE 8
#define SMALLEST_SEGMENT_BYTES 3000

static void unsubscribe(struct recording *recording)
{
	/* The writer goes first, because the subscription keeps the writer's functions alive. */
	history_writer_deinit(&recording->writer);
	subscription_free(TAKE_PTR(recording->subscription));
	charge_release(&recording->memory);
	recording->stopping = false;
	recording->awaited_ns = 0;
	recording->all->n_subscribed--;
}

static void recording_free(struct recording *recording)
{
	if (recording->subscription)
		unsubscribe(recording);
	map_remove(&recording->all->by_target_id, target_status(recording->target)->id);
	target_unref(recording->target);
	free(recording);
}

bool recording_read_owner(const struct process *process, struct process_info *info)
{
	struct process_info now = *info;
	if (process_read_owner(process, &now) < 0 ||
	    (now.uid == info->uid && now.gid == info->gid &&
	     now.owner_may_trace == info->owner_may_trace))
		return false;
	*info = now;
	return true;
}

/* Starts another history if the process has changed its owner since the last call. */
static void check_owner(struct recording *recording)
{
	if (recording->target_gone)
		return;
	struct process_info process = recording->writer.description.process;
	if (recording_read_owner(target_process(recording->target), &process))
		history_writer_change_owner(&recording->writer, &process);
}

static void on_sample(void *userdata, const struct sample *sample)
{
	struct recording *recording = userdata;
	history_writer_add(&recording->writer, sample);
}

static void on_event(void *userdata, const struct event *event)
{
	struct recording *recording = userdata;
	history_writer_add_event(&recording->writer, event);
}

static void on_progress(void *userdata, uint64_t time_ns, uint64_t n_lost)
{
	struct recording *recording = userdata;
	history_writer_advance(&recording->writer, time_ns, n_lost);
	if (recording->awaited_ns && time_ns >= recording->awaited_ns) {
		recording->awaited_ns = 0;
		recording->all->changed(recording->all);
	}
}

static void update(struct recording *recording);

static void on_end(void *userdata)
{
	struct recording *recording = userdata;
	struct recordings *all = recording->all;
	bool asked_for = recording->stopping;
	check_owner(recording);
	unsubscribe(recording);
	if (asked_for)
		update(recording);
	else
		recording_free(recording);
	all->changed(all);
}

static void subscribe(struct recording *recording)
{
	static const struct sample_sink sink = {
		.sample = on_sample, .progress = on_progress, .end = on_end, .event = on_event
	};
	struct recordings *all = recording->all;
	const struct target_status *status = target_status(recording->target);
	struct subscription_options options = { .mode = MODE_WALL,
						.interval_ns = all->settings.interval_ns,
						.background = true };
	int r = target_subscribe(recording->target, &recording->subscription, &options, &sink,
				 recording);
	if (r < 0) {
		log_warning("cannot record process %d: %s", status->process.pid, strerror(-r));
		return;
	}
	struct description description = { .interval_ns = options.interval_ns,
					   .process = status->process,
					   .runtime = status->runtime };
	memcpy(description.boot_id, all->boot_id, sizeof(description.boot_id));
	recording_read_owner(target_process(recording->target), &description.process);
	history_writer_init(&recording->writer, all->store, status->id, &description,
			    subscription_start(recording->subscription));
	all->n_subscribed++;
}

/* Starts or stops the subscription. Frees the recording if that and its target have both gone. */
static void update(struct recording *recording)
{
	const struct recorder_settings *settings = &recording->all->settings;
	bool wanted = settings->enabled && !recording->all->shutting_down;
	if (!recording->subscription) {
		if (recording->target_gone)
			recording_free(recording);
		else if (wanted)
			subscribe(recording);
	} else if (!recording->stopping && !recording->target_gone &&
		   (!wanted ||
		    recording->writer.description.interval_ns != settings->interval_ns)) {
		recording->stopping = true;
		subscription_stop(recording->subscription);
	}
}

void recordings_deinit(struct recordings *all)
{
	for (struct map_entry *entry; (entry = map_entry_from(&all->by_target_id, 0));)
		recording_free(entry->pointer);
	map_deinit(&all->by_target_id);
}

int recordings_add(struct recordings *all, struct target *target)
{
	_cleanup_free_ struct recording *recording = calloc(1, sizeof(*recording));
	if (!recording ||
	    map_put_pointer(&all->by_target_id, target_status(target)->id, recording) < 0)
		return -ENOMEM;
	recording->all = all;
	recording->target = target_ref(target);
	recording->memory = (struct charge){ .payer = process_payer(target_process(target)),
					     .resource = RESOURCE_MEMORY };
	update(TAKE_PTR(recording));
	return 0;
}

void recordings_note_gone(struct recordings *all, struct target *target)
{
	struct recording *recording =
		map_get_pointer(&all->by_target_id, target_status(target)->id);
	if (!recording)
		return;
	recording->target_gone = true;
	update(recording);
}

/* A recording whose target has gone still has its subscription, so the loop frees none. */
void recordings_update(struct recordings *all)
{
	MAP_FOREACH(entry, &all->by_target_id)
		update(entry->pointer);
}

void recordings_flush(struct recordings *all)
{
	uint64_t share = all->settings.max_bytes / MAX(all->n_subscribed, 1);
	uint64_t segment_bytes = MAX(share / SEGMENTS_PER_SHARE, SMALLEST_SEGMENT_BYTES);
	MAP_FOREACH(entry, &all->by_target_id) {
		struct recording *recording = entry->pointer;
		struct history_writer *writer = &recording->writer;
		if (!recording->subscription)
			continue;
		if (writer->encoder.n_samples > 0)
			check_owner(recording);
		history_writer_advance(writer, target_settled_until(recording->target), 0);
		/* Ending the segment frees its stacks, so a user's quota costs no samples. */
		bool is_over_quota =
			charge_set(&recording->memory, history_writer_held_bytes(writer)) < 0 &&
			writer->encoder.n_samples > 0;
		history_writer_flush(writer, is_over_quota ? 0 : segment_bytes);
	}
}

struct recording *recordings_refresh(struct recordings *all, uint64_t target_id)
{
	struct recording *recording = map_get_pointer(&all->by_target_id, target_id);
	if (!recording || !recording->subscription)
		return NULL;
	check_owner(recording);
	history_writer_advance(&recording->writer, target_settled_until(recording->target), 0);
	return recording;
}

bool recording_catch_up(struct recording *recording, uint64_t time_ns)
{
	if (target_settled_until(recording->target) >= time_ns)
		return true;
	recording->awaited_ns = MIN(recording->awaited_ns ?: UINT64_MAX, time_ns);
	subscription_flush(recording->subscription);
	return false;
}
