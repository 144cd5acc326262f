/*
 * The index of the state folder, in memory: which histories and segments there are, what time they
 * cover and how much disk they take. It is empty when zeroed.
 *
 * Invariants:
 * - A history has at least one segment, and its segments are sorted by their start.
 * - `disk_bytes`, of a history and of the catalog, is the sum over the segments.
 */
#pragma once

#include "base/clock.h"
#include "base/map.h"
#include "daemon/recorder/format.h"
#include "proto/event.h"

/* A larger change of a segment's `unix_offset_ns` is a step of the clock, and not just jitter. */
#define CLOCK_STEP_NS (100 * NS_PER_MS)

struct segment {
	uint64_t start_ns, end_ns; /* including what is not yet saved */
	int64_t unix_offset_ns;	   /* clock time less CLOCK_MONOTONIC */
	uint64_t interval_ns;	   /* 0 if the file could not be read */
	uint64_t saved_until_ns;
	uint32_t saved_size;
	uint32_t size;	      /* with what is being written; change it through catalog_resize() */
	bool has_ending;      /* the process ended with it */
	struct ending ending; /* in this way */
	bool sealed; /* nothing more may be added: a write failed, or a scan has closed it */
};

struct history {
	uint64_t id;
	uint64_t target_id;	      /* while it is being recorded */
	uint64_t service;	      /* the same for every run of one program by one user */
	int64_t least_unix_offset_ns; /* of the readable segments; INT64_MAX with none */
	struct buffer description;    /* of the latest segment; empty if none could be read */
	uint64_t disk_bytes;
	struct segment *segments; /* oldest first, and never none */
	size_t n_segments, segments_capacity;
};

struct catalog {
	struct map histories;
	uint64_t disk_bytes;
};

static inline uint64_t segment_unix_time(const struct segment *segment, uint64_t time_ns)
{
	return time_ns + (uint64_t)segment->unix_offset_ns;
}

static inline const struct segment *history_last_segment(const struct history *history)
{
	return &history->segments[history->n_segments - 1];
}

static inline bool is_clock_step(int64_t offset_ns, int64_t other_offset_ns)
{
	return (uint64_t)MAX(offset_ns, other_offset_ns) -
		       (uint64_t)MIN(offset_ns, other_offset_ns) >
	       CLOCK_STEP_NS;
}

void catalog_deinit(struct catalog *catalog);
struct history *catalog_find_history(const struct catalog *catalog, uint64_t id);
/* NULL if there is no such segment. The pointer is valid until the next addition or removal. */
struct segment *catalog_find(const struct catalog *catalog, struct segment_key key);
/* `description` may be empty. -EEXIST or -ENOMEM. */
int catalog_add(struct catalog *catalog, uint64_t history_id, const struct segment *segment,
		const struct buffer *description);
int catalog_merge(struct catalog *catalog, const struct catalog *other);
void catalog_resize(struct catalog *catalog, struct segment_key key, uint32_t size);
/* Removing a history's last segment frees the history too. */
void catalog_remove(struct catalog *catalog, struct segment_key key);
/* Removes every segment that has a file. Those that wait for their first write stay. */
void catalog_remove_saved(struct catalog *catalog);
