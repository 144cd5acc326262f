#include "daemon/recorder/recording.h"

#include "base/log.h"

struct recording *recording_new(struct recorder *recorder, struct target *target)
{
	_cleanup_free_ struct recording *recording = calloc(1, sizeof(*recording));
	if (!recording ||
	    map_put_pointer(&recorder->recordings, target_status(target)->id, recording) < 0)
		return NULL;
	recording->recorder = recorder;
	recording->target = target_ref(target);
	return TAKE_PTR(recording);
}

static void stop_hurrying(void *userdata)
{
	struct recording *recording = userdata;
	if (recording->hurry)
		subscription_free(TAKE_PTR(recording->hurry));
}

static void on_caught_up(void *userdata, uint64_t time_ns, uint64_t n_lost)
{
	stop_hurrying(userdata);
}

/* If this fails, the samples merely come at their usual pace. */
void recording_hurry(struct recording *recording)
{
	static const struct sample_sink sink = { .progress = on_caught_up, .end = stop_hurrying };
	static const struct subscription_options options = { .mode = MODE_NONE };
	if (!recording->hurry)
		target_subscribe(recording->target, &recording->hurry, &options, &sink, recording);
}

static void unsubscribe(struct recording *recording)
{
	stop_hurrying(recording);
	/* The tape first: the functions that it refers to go with the subscription. */
	tape_deinit(&recording->tape);
	subscription_free(TAKE_PTR(recording->subscription));
	recording->stopping = false;
	recording->recorder->n_subscriptions--;
}

void recording_free(struct recording *recording)
{
	if (recording->subscription)
		unsubscribe(recording);
	map_remove(&recording->recorder->recordings, target_status(recording->target)->id);
	target_unref(recording->target);
	free(recording);
}

bool recording_read_owner(const struct target *target, struct process_info *info)
{
	struct process_info now = *info;
	if (process_read_owner(target_process(target), &now) < 0 ||
	    (now.uid == info->uid && now.gid == info->gid &&
	     now.owner_may_trace == info->owner_may_trace))
		return false;
	*info = now;
	return true;
}

void recording_check_owner(struct recording *recording)
{
	if (recording->target_gone)
		return;
	struct process_info process = recording->tape.description.process;
	if (recording_read_owner(recording->target, &process))
		tape_change_owner(&recording->tape, &process);
}

static void on_sample(void *userdata, const struct sample *sample)
{
	struct recording *recording = userdata;
	tape_add(&recording->tape, sample);
}

static void on_progress(void *userdata, uint64_t time_ns, uint64_t n_lost)
{
	struct recording *recording = userdata;
	tape_advance(&recording->tape, time_ns, n_lost);
}

static void on_end(void *userdata)
{
	struct recording *recording = userdata;
	struct recorder *recorder = recording->recorder;
	bool asked_for = recording->stopping;
	recording_check_owner(recording);
	unsubscribe(recording);
	if (asked_for)
		recording_update(recording);
	else
		recording_free(recording);
	recorder_reschedule(recorder);
}

static void subscribe(struct recording *recording)
{
	static const struct sample_sink sink = { .sample = on_sample,
						 .progress = on_progress,
						 .end = on_end };
	struct recorder *recorder = recording->recorder;
	const struct target_status *status = target_status(recording->target);
	struct subscription_options options = { .mode = MODE_WALL,
						.interval_ns = recorder->settings.interval_ns,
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
	memcpy(description.boot_id, recorder->boot_id, sizeof(description.boot_id));
	recording_read_owner(recording->target, &description.process);
	tape_init(&recording->tape, &recorder->store, status->id, &description,
		  subscription_start(recording->subscription));
	recorder->n_subscriptions++;
}

void recording_update(struct recording *recording)
{
	const struct recorder *recorder = recording->recorder;
	bool wanted = recorder->settings.enabled && !recorder->shutting_down;
	if (!recording->subscription) {
		if (recording->target_gone)
			recording_free(recording);
		else if (wanted)
			subscribe(recording);
	} else if (!recording->stopping && !recording->target_gone &&
		   (!wanted ||
		    recording->tape.description.interval_ns != recorder->settings.interval_ns)) {
		recording->stopping = true;
		subscription_stop(recording->subscription);
	}
}
