/*
 * The catalog and the pieces on their way to disk. One job runs at a time: first the scan, then
 * rounds of two. The first of a round compresses; the loop, which now knows the sizes, chooses what
 * must go; the second removes, writes and syncs. So the folder is never over its cap.
 */
#pragma once

#include "daemon/recorder/folder.h"

/* Uncompressed. Past it, new pieces are dropped until the disk catches up. */
#define STORE_QUEUE_MAX (32 << 20)

struct store_counters {
	int error; /* of the last round */
	uint64_t n_samples, n_bytes_written, n_dropped, n_damaged;
};

struct round;

struct store {
	int folder;
	char *path;
	struct workers *workers;
	void (*idle)(struct store *store); /* the scan or a round has ended */

	struct catalog catalog;
	struct store_counters counters;
	bool loaded, busy;
	uint64_t max_bytes, max_age_ns; /* 0: nothing is removed */

	struct round *waiting, *writing;
	bool round_wanted;
	unsigned n_progress_turns;
};

/* Opens the folder, and starts the scan. */
int store_init(struct store *store, struct workers *workers, const char *path,
	       void (*idle)(struct store *store));
void store_deinit(struct store *store);

/* For a segment in the catalog. -ENOBUFS past STORE_QUEUE_MAX, or -ENOMEM. */
int store_add_piece(struct store *store, struct segment_key key, const struct piece *piece,
		    const void *contents, uint64_t n_samples);
void store_add_idle_span(struct store *store, const struct idle_span *span);
/* Starts a round now, or when the present job has ended. */
void store_save(struct store *store);
/* Appends, as a list, the segment's pieces that lie past its `saved_size`. */
void store_copy_unsaved(const struct store *store, struct segment_key key, struct buffer *list);
