/*
 * The flight recorder keeps every target's samples in the state folder.
 *
 * Each target has a recording, whose history writer cuts the samples into chunks. Every few seconds
 * the store saves all new chunks together, and removes the oldest segments to stay within its cap.
 * A history reader plays a range back. docs/reference/formats.md has the format.
 *
 * Invariants:
 * - All calls are for the event loop, and only recorder_new() waits for the disk.
 * - A history holds its own names, so it outlives the process, its binaries and the daemon.
 * - A sample that cannot be kept is counted, and its time reads back as ACTIVITY_LOST.
 */
#pragma once

#include "base/workers.h"
#include "daemon/profiler/target.h"
#include "daemon/recorder/settings.h"

#include <systemd/sd-event.h>

struct recorder;
struct recordings;

enum recorder_state {
	RECORDER_OFF,
	RECORDER_RECORDING,
	RECORDER_PAUSED, /* writing fails; it is tried again every few seconds */
};

struct recorder_status {
	enum recorder_state state;
	int error; /* the errno that paused it */
	struct recorder_settings settings;
	uint64_t disk_bytes;
	uint64_t oldest_unix_ns; /* how far back any history reaches; 0 with none */
	bool has_timer; /* false when there is nothing to record and nothing left to expire */
	unsigned n_histories;
	unsigned n_recording;	  /* targets */
	uint64_t n_samples;	  /* written since the daemon started, as are those below */
	uint64_t n_bytes_written; /* compressed */
	uint64_t n_dropped;	  /* samples that the capture lost, or a full or slow disk did */
	uint64_t n_damaged;	  /* torn or corrupt chunks that were skipped */
};

/* Describes a history: what is kept of one process, between execs and under one owner. */
struct history_info {
	uint64_t id;	    /* never 0, and the same after a restart of the daemon */
	uint64_t target_id; /* while it is being recorded, else 0 */
	char boot_id[37];
	bool this_boot;
	uint64_t first_unix_ns, last_unix_ns;
	uint64_t disk_bytes;
	uint64_t interval_ns;	     /* of the latest samples */
	struct process_info process; /* its owner decides who may read it */
	struct runtime_info runtime;
	bool has_ending; /* the process was seen to end, at `last_unix_ns` */
	struct ending ending;
};

/*
 * Makes the folder if it is missing, and locks it against a second daemon. Logs the cause and the
 * cure of a failure. Nothing is recorded or removed before recorder_configure().
 */
int recorder_new(struct recorder **out, sd_event *event, struct workers *workers,
		 const char *state_dir);
void recorder_configure(struct recorder *recorder, const struct recorder_settings *settings);
/* For struct profiler_listener. */
void recorder_target_ready(struct recorder *recorder, struct target *target);
void recorder_target_gone(struct recorder *recorder, struct target *target);
/* Stops recording. Run the loop until recorder_finished(), so that the last samples are saved. */
void recorder_shut_down(struct recorder *recorder);
bool recorder_finished(const struct recorder *recorder);
/* Only after every reader and waiter has gone, and once the workers are idle. */
void recorder_free(struct recorder *recorder);

void recorder_read_status(const struct recorder *recorder, struct recorder_status *status);
/* False for the moment after the start in which the folder is still being scanned. */
bool recorder_loaded(const struct recorder *recorder);
/* Lists histories, in no order, within one turn of the loop. Start with `*position` at 0. */
bool recorder_next_history(const struct recorder *recorder, size_t *position,
			   struct history_info *info);
bool recorder_find_history(const struct recorder *recorder, uint64_t id, struct history_info *info);
/* False while samples from before `time_ns` have yet to reach a history. It asks for them then. */
bool recorder_catch_up(struct recorder *recorder, uint64_t id, uint64_t time_ns);

/* Waits for recorder_loaded() or recorder_catch_up() to become true. It is idle when zeroed. */
struct recorder_waiter {
	sd_event_source *timer;
	void (*wake)(void *userdata);
	void *userdata;
	LIST_ENTRY(recorder_waiter) link;
};

/*
 * Calls `wake` once, from the event loop: when the scan has ended, when awaited samples have
 * arrived, or at the deadline. `wake` checks its own condition, and may wait again.
 */
int recorder_wait(struct recorder *recorder, struct recorder_waiter *waiter, uint64_t deadline_ns,
		  void (*wake)(void *userdata), void *userdata);
/* Cancels the wait, if there is one. */
void recorder_waiter_deinit(struct recorder_waiter *waiter);

/* For history readers. */
struct recordings *recorder_recordings(struct recorder *recorder);
