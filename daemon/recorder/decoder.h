/*
 * Reads samples from the contents of chunks, which are untrusted. Chunks may be missing: what they
 * defined is then unknown, and never mistaken for something else. Empty when zeroed.
 */
#pragma once

#include "daemon/recorder/format.h"
#include "daemon/recorder/tree.h"

struct stored_sample {
	uint64_t time_ns;
	uint32_t tid;
	uint32_t node; /* in the decoder's tree, until the next segment */
	enum sample_type type;
	enum activity activity;
	/* If set, this is no sample. The event's thread and stack are those given here. */
	const struct event *event;
	bool restated;
	const char *thread_name; /* NULL: as before */
};

struct decoder {
	struct frame_table functions;
	struct tree tree;
	struct cursor in;
	uint64_t time_ns, until_ns;
	uint64_t n_lost; /* of the chunk */
	uint64_t newest_frame;
	bool is_format_1;
	struct event event; /* the latest */
};

void decoder_deinit(struct decoder *decoder);
void decoder_start_segment(struct decoder *decoder);
bool decoder_knows(enum chunk_kind kind);
/* `contents` must last until the chunk is read. 0 or -EBADMSG. */
int decoder_start_chunk(struct decoder *decoder, const struct chunk *chunk, const void *contents);
/* 1, 0 at the end of the chunk, or -EBADMSG, which ends it too. */
int decoder_next(struct decoder *decoder, struct stored_sample *sample);
