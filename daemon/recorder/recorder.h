/*
 * The flight recorder: keeps every target's samples in the state folder. All calls are for the
 * event loop, and only recorder_new() touches the disk. docs/recorder.md has the format.
 */
#pragma once

#include "base/clock.h"
#include "base/workers.h"
#include "daemon/profiler/target.h"

#include <systemd/sd-event.h>

#define RECORDER_DEFAULT_INTERVAL_NS (10 * NS_PER_MS)
#define RECORDER_DEFAULT_MAX_BYTES (UINT64_C(1) << 30)
#define RECORDER_DEFAULT_MAX_AGE_NS (24 * 3600 * NS_PER_SECOND)
#define RECORDER_LEAST_MAX_BYTES (UINT64_C(64) << 10)
#define RECORDER_LEAST_MAX_AGE_NS NS_PER_SECOND
#define RECORDER_MAX_HISTORIES 8192 /* past it, the one that ended first is removed */

struct recorder;

struct recorder_settings {
	bool enabled; /* when false, history is still served, but neither added to nor removed */
	uint64_t interval_ns;
	uint64_t max_bytes;
	uint64_t max_age_ns;
};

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
	unsigned n_histories;
	unsigned n_recording;	  /* targets */
	uint64_t n_samples;	  /* written since the daemon started, as are those below */
	uint64_t n_bytes_written; /* compressed */
	uint64_t n_dropped;	  /* samples that met a full, failing or slow disk */
	uint64_t n_damaged;	  /* torn or corrupt pieces that were skipped */
};

/* A plain value: what is kept of one process, between execs and under one owner. */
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
/* After every history_reader, and once the workers are idle. */
void recorder_free(struct recorder *recorder);

void recorder_read_status(const struct recorder *recorder, struct recorder_status *status);
/* False for the moment after the start in which the folder is still being scanned. */
bool recorder_loaded(const struct recorder *recorder);
/* Lists histories, in no order, within one turn of the loop. Start with `*position` at 0. */
bool recorder_next_history(const struct recorder *recorder, size_t *position,
			   struct history_info *info);
bool recorder_find_history(const struct recorder *recorder, uint64_t id, struct history_info *info);
/* False, and it hurries, while samples from before `time_ns` are yet to reach a history. */
bool recorder_catch_up(struct recorder *recorder, uint64_t id, uint64_t time_ns);
