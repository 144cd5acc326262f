/*
 * A recording connects one target to its history: it subscribes to the target's samples while the
 * settings ask for that, and passes them to a history writer.
 *
 * Invariants:
 * - Every target that is ready has a recording, whether or not recording is switched on.
 * - A recording outlives its target until the subscription has delivered the last sample.
 * - The writer's memory is charged to the target's user.
 */
#pragma once

#include "base/charge.h"
#include "daemon/profiler/subscription.h"
#include "daemon/profiler/target.h"
#include "daemon/recorder/history_writer.h"
#include "daemon/recorder/settings.h"

/* All recordings, and what they have in common. */
struct recordings {
	struct store *store;
	struct recorder_settings settings;
	char boot_id[37];
	bool shutting_down;
	struct map by_target_id;
	unsigned n_subscribed;
	/* Called when a subscription has ended, and when awaited samples have arrived. */
	void (*changed)(struct recordings *recordings);
};

struct recording {
	struct recordings *all;
	struct target *target;
	struct subscription *subscription; /* `writer` is valid while this is set */
	struct history_writer writer;
	struct charge memory;
	uint64_t awaited_ns; /* someone waits for the samples up to this time; or 0 */
	bool stopping, target_gone;
};

void recordings_deinit(struct recordings *all);
int recordings_add(struct recordings *all, struct target *target);
void recordings_note_gone(struct recordings *all, struct target *target);
/* Starts and stops subscriptions, after `settings` or `shutting_down` has changed. */
void recordings_update(struct recordings *all);
/* Queues in the store what each writer has gathered. */
void recordings_flush(struct recordings *all);
/* Brings a target's writer up to the present. NULL if the target is not being recorded. */
struct recording *recordings_refresh(struct recordings *all, uint64_t target_id);

/* Whether the samples up to `time_ns` have arrived. If not, `changed` is called when they have. */
bool recording_catch_up(struct recording *recording, uint64_t time_ns);
/* Brings the owner in `info` up to date, if it can be read. Returns whether it has changed. */
bool recording_read_owner(const struct process *process, struct process_info *info);
