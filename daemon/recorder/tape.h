/* One process's samples on their way into the store: cuts them into pieces and segments. */
#pragma once

#include "daemon/recorder/encoder.h"
#include "daemon/recorder/store.h"

struct tape {
	struct store *store;
	uint64_t target_id;
	struct description description;
	struct encoder encoder;

	struct segment_key key;
	bool open;	/* otherwise samples only keep the threads' states up to date */
	size_t n_bytes; /* of the segment's earlier pieces, uncompressed */
	size_t byte_limit, node_limit; /* where the segment ends at once */
};

/* The description's clock offset is filled in for each segment. */
void tape_init(struct tape *tape, struct store *store, uint64_t target_id,
	       const struct description *description, uint64_t start_ns);
/* Hands over what is left, and closes the segment. */
void tape_deinit(struct tape *tape);

void tape_add(struct tape *tape, const struct sample *sample);
/* There were no other samples until `time_ns`. */
void tape_advance(struct tape *tape, uint64_t time_ns, uint64_t n_lost);
/* Hands over what has gathered. A segment of `segment_bytes` on disk is full. */
void tape_flush(struct tape *tape, uint64_t segment_bytes);
/* Carries on as another history. What has gathered is dropped if the old owner may not see it. */
void tape_change_owner(struct tape *tape, const struct process_info *process);
/* Appends, as a list, the piece that is being filled, if it is that segment's. */
void tape_copy_unsaved(const struct tape *tape, struct segment_key key, struct buffer *list);
