/*
 * Writes one process's history: encodes its samples, cuts them into chunks and segments, and queues
 * the chunks in the store. It runs on the event loop, and never touches the disk itself.
 *
 * Invariants:
 * - Every segment opens with the state of every thread, so it can be read without the earlier ones.
 * - A segment has one offset to clock time, so a step of the clock starts a new segment.
 * - When a segment is removed or sealed under the writer, the writer starts another.
 */
#pragma once

#include "daemon/recorder/digest.h"
#include "daemon/recorder/store.h"

struct history_writer {
	struct store *store;
	uint64_t target_id;
	struct description description;
	struct encoder encoder;
	struct digest digest;

	struct segment_key key;
	bool open;	/* otherwise samples only keep the threads' states up to date */
	size_t n_bytes; /* of the segment's earlier chunks, uncompressed */
	size_t byte_limit, node_limit; /* past either, the segment ends at once */
	struct values ending;	       /* of the EVENT_EXIT, once it has come */

	/* Two counts of what the capture lost. Each misses some losses, so the larger is reported.
	 */
	struct map lost_since_by_tid; /* of the threads that are in ACTIVITY_LOST */
	uint64_t n_lost_by_time, n_lost_by_count;
};

/* The description's clock offset is filled in for each segment. */
void history_writer_init(struct history_writer *writer, struct store *store, uint64_t target_id,
			 const struct description *description, uint64_t start_ns);
/* Queues what is left, and closes the segment. */
void history_writer_deinit(struct history_writer *writer);

void history_writer_add(struct history_writer *writer, const struct sample *sample);
void history_writer_add_event(struct history_writer *writer, const struct event *event);
/* Notes that there were no other samples until `time_ns`, and that `n_lost` were lost. */
void history_writer_advance(struct history_writer *writer, uint64_t time_ns, uint64_t n_lost);
/* Queues what has gathered, and starts a new segment if this one has `segment_bytes` on disk. */
void history_writer_flush(struct history_writer *writer, uint64_t segment_bytes);
/* Carries on as another history. What has gathered is dropped if the old owner may not see it. */
void history_writer_change_owner(struct history_writer *writer, const struct process_info *process);
/* Appends, as a list, the chunk that is being filled, if it is that segment's. */
void history_writer_copy_unsaved(const struct history_writer *writer, struct segment_key key,
				 struct buffer *list);
/* The memory that the open segment takes. */
size_t history_writer_held_bytes(const struct history_writer *writer);
