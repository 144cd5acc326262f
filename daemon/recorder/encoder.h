/*
 * Turns samples and events into the contents of chunks. The encoder remembers each thread's latest
 * state, so that every segment can open with all of them. The samples' frames must outlive the
 * encoder. It is empty when zeroed.
 */
#pragma once

#include "base/buffer.h"
#include "daemon/recorder/format.h"
#include "daemon/recorder/stored_frames.h"

struct encoder {
	struct map threads;	 /* by tid: the state byte and the node */
	struct map thread_names; /* by tid */

	/* The segment. */
	struct tree tree;
	struct frame_writer frames;
	struct map node_ids; /* by the hash of the path from the root */

	/* The chunk. */
	uint64_t from_ns, until_ns, last_sample_ns;
	size_t n_earlier_frames, n_earlier_nodes;
	uint32_t newest_frame; /* the highest that its samples have used */
	struct buffer samples;
	uint64_t n_samples, n_lost;
};

void encoder_deinit(struct encoder *encoder);
/* Starts a segment at `until_ns`, and drops the chunk that was being filled. */
void encoder_start_segment(struct encoder *encoder);
/* A time before `until_ns` is moved up to it. */
void encoder_add(struct encoder *encoder, const struct sample *sample);
void encoder_add_event(struct encoder *encoder, const struct event *event);
/* Fills in the latest state of the sample's thread. The caller owns the stack. 0 or -ENOMEM. */
int encoder_read_thread(const struct encoder *encoder, struct sample *sample);
size_t encoder_held_bytes(const struct encoder *encoder);
/* Appends the contents of the chunk so far, and describes it. */
struct chunk encoder_write_chunk(const struct encoder *encoder, struct buffer *out);
void encoder_start_chunk(struct encoder *encoder);
