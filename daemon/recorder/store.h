/*
 * Owns the state folder: its catalog, and the chunks that are on their way to disk.
 *
 * Chunks gather in memory until a flush saves them, in three steps:
 * 1. A worker compresses them. If the folder is new to the store, the worker scans it too.
 * 2. The event loop, which now knows their sizes, chooses the segments that must make room.
 * 3. A worker removes those, and writes and syncs the chunks.
 *
 * Invariants:
 * - At most one flush runs at a time, and only the event loop touches the catalog.
 * - The folder is never over its cap, because removal comes before writing.
 * - The catalog follows the disk. A file that someone deletes leaves the catalog at once, and a
 *   folder that someone deletes or replaces is opened again by the next flush.
 */
#pragma once

#include "base/workers.h"
#include "daemon/recorder/folder.h"

#include <systemd/sd-event.h>

/* Bytes of uncompressed chunks. Past it, new chunks are dropped until the disk catches up. */
#define STORE_QUEUE_MAX (32 << 20)

struct store_counters {
	int error; /* of the last flush */
	uint64_t n_samples, n_bytes_written, n_dropped, n_damaged;
};

struct flush;

struct store {
	int folder;
	char *path;
	sd_event *event;
	sd_event_source *watch; /* tells of files that others remove */
	struct workers *workers;
	void (*flushed)(struct store *store); /* called when a flush has ended */

	struct catalog catalog;
	struct store_counters counters;
	bool loaded;	  /* the first scan has ended */
	bool lost_folder; /* the folder of the start has been deleted or replaced */
	bool needs_scan, warned_of_removal;
	uint64_t max_bytes, max_age_ns; /* 0: nothing is removed */

	struct flush *waiting, *writing;
	bool flush_wanted; /* another flush is due as soon as `writing` has ended */
	unsigned n_progress_turns;
};

/* Opens the folder, and starts the scan. */
int store_init(struct store *store, sd_event *event, struct workers *workers, const char *path,
	       void (*flushed)(struct store *store));
void store_deinit(struct store *store);

/* Queues a chunk for a segment in the catalog. -ENOBUFS past STORE_QUEUE_MAX, or -ENOMEM. */
int store_add_chunk(struct store *store, struct segment_key key, const struct chunk *chunk,
		    const void *contents, uint64_t n_samples);
void store_add_idle_span(struct store *store, const struct idle_span *span);
/* Starts a flush now, or when the present one has ended. */
void store_save(struct store *store);
/* Appends, as a list, the segment's chunks that lie past its `saved_size`. */
void store_copy_unsaved(const struct store *store, struct segment_key key, struct buffer *list);
