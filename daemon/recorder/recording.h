/* What the recorder's own files share: the recorder, and its subscription to each target. */
#pragma once

#include "daemon/profiler/subscription.h"
#include "daemon/recorder/tape.h"

/* One for each target that is ready, whether or not recording is on. */
struct recording {
	struct recorder *recorder;
	struct target *target;
	struct subscription *subscription; /* `tape` is valid while this is set */
	struct tape tape;
	struct subscription *hurry; /* takes no samples, but makes them come sooner */
	bool stopping, target_gone;
};

struct recorder {
	struct store store;
	struct recorder_settings settings;
	char boot_id[37];
	struct map recordings; /* by target id */
	unsigned n_subscriptions;
	bool shutting_down;
	sd_event_source *timer;
};

/* NULL when out of memory. */
struct recording *recording_new(struct recorder *recorder, struct target *target);
void recording_free(struct recording *recording);
/* Starts or stops it, as the settings and its target's state demand. It may be freed by this. */
void recording_update(struct recording *recording);
/* Has the samples up to now delivered as promptly as a session's. */
void recording_hurry(struct recording *recording);
/* Brings the owner in `info` up to date, if it can be read. Returns whether it has changed. */
bool recording_read_owner(const struct target *target, struct process_info *info);
/* Starts another history if the process has changed hands since the last call. */
void recording_check_owner(struct recording *recording);

/* A recording has started or ended. */
void recorder_reschedule(struct recorder *recorder);
