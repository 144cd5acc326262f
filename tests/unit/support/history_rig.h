/* A recorder on a temporary folder, with writers fed by hand instead of by targets. */
#pragma once

#include "daemon/recorder/history_reader.h"
#include "daemon/recorder/recording.h"

struct rig {
	char path[32];
	sd_event *event;
	struct workers *workers;
	struct recorder *recorder;
	struct store *store; /* the recorder's */
	struct recorder_settings settings;
	struct frame_table functions;
	uint64_t zero_ns;	/* tests count milliseconds from here, a little while ago */
	struct buffer playback; /* the result of rig_play() */
	struct history_summary summary;
};

extern struct rig rig;

/* For tcase_add_checked_fixture(). */
void rig_set_up(void);
void rig_tear_down(void);
/* Whatever was not saved is lost, as in a crash. */
void rig_restart(void);
/* Saves what the writers have handed over, and waits for the workers. */
void rig_save(void);
void rig_wait(void);

void rig_start_writer(struct history_writer *writer, pid_t pid, const char *name,
		      uint64_t start_ms);
/* `frames` has one letter for each function, root first. */
void rig_add(struct history_writer *writer, uint64_t time_ms, uint32_t tid, enum activity activity,
	     const char *frames);
/* Advances, flushes and saves. A segment of `segment_bytes` is full. */
void rig_flush(struct history_writer *writer, uint64_t time_ms, uint64_t segment_bytes);

/*
 * Lists samples as "TIME TID ACTIVITY FRAMES; ", ACTIVITY being one of the letters RBQOLE. A
 * thread's new name follows its id, in quotes. A frame's location follows it, in brackets.
 */
const char *rig_play(uint64_t history_id, uint64_t since_ms, uint64_t until_ms, enum mode mode);
/* The same for any reader, which it frees; times are counted from `zero_ns`. */
const char *rig_drain(struct history_reader *reader, uint64_t zero_ns);
struct history_reader_options rig_reader_options(enum mode mode);

/* What du(1) would say. */
uint64_t rig_disk_usage(void);
struct recorder_status rig_status(void);
