/* Which histories and segments there are. Empty when zeroed. */
#pragma once

#include "base/map.h"
#include "daemon/recorder/format.h"

struct segment {
	uint64_t start_ns, end_ns; /* what is not yet saved included */
	int64_t unix_offset_ns;
	uint64_t interval_ns;
	uint64_t saved_until_ns;
	uint32_t saved_size;
	uint32_t size; /* with what is being written; change it through catalog_resize() */
	bool broken;   /* a write failed, so nothing more may be added */
};

struct history {
	uint64_t id;
	uint64_t target_id; /* while it is being recorded */
	uint64_t service;   /* the same for every run of one program by one user */
	gid_t gid;
	struct buffer description; /* of the latest segment; empty if none could be read */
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

void catalog_deinit(struct catalog *catalog);
struct history *catalog_find_history(const struct catalog *catalog, uint64_t id);
/* The process's history under an id that leaves out its group, as older daemons wrote it. */
const struct history *catalog_find_ungrouped(const struct catalog *catalog, const char *boot_id,
					     const struct process_info *process);
/* Of the history that the process's samples belong in, whether or not there is one yet. */
uint64_t catalog_history_id(const struct catalog *catalog, const char *boot_id,
			    const struct process_info *process);
/* Valid until the next addition or removal. */
struct segment *catalog_find(const struct catalog *catalog, struct segment_key key);
/* `description` may be empty. -EEXIST or -ENOMEM. */
int catalog_add(struct catalog *catalog, uint64_t history_id, const struct segment *segment,
		const struct buffer *description);
int catalog_merge(struct catalog *catalog, const struct catalog *other);
void catalog_resize(struct catalog *catalog, struct segment_key key, uint32_t size);
/* A history goes with its last segment. */
void catalog_remove(struct catalog *catalog, struct segment_key key);
