/*
 * How a chunk defines the frames that its samples are the first to use.
 *
 * Most frames are another line of a function that the segment already has, so a definition takes
 * what it can from an earlier frame. The numbers of all definitions come before all of their text,
 * because the two compress better apart. docs/reference/formats.md has the bytes.
 *
 * Invariant: a definition that refers to a frame of a missing chunk loses what it would have taken
 * from there. It never takes something else instead.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "daemon/recorder/tree.h"

/* Empty when zeroed. Every map gives the number of a frame of the segment. */
struct frame_writer {
	struct map by_hash;
	struct map by_method; /* by all of a frame but its line, offset and callee */
	struct map by_binary;
	struct buffer numbers, texts; /* of the chunk's definitions */
};

void frame_writer_deinit(struct frame_writer *writer);
size_t frame_writer_held_bytes(const struct frame_writer *writer);
/* Forgets the definitions that have been written, but not their frames. */
void frame_writer_start_chunk(struct frame_writer *writer);
/* The frame's number in `tree`. A new frame is added to the tree, and defined. 0 on failure. */
uint32_t frame_writer_add(struct frame_writer *writer, struct tree *tree,
			  const struct frame *frame);
/* Appends the chunk's definitions. */
void frame_writer_write(const struct frame_writer *writer, struct buffer *out);

/* Both add `count` frames to `tree`, or return false. The second reads format 1. */
bool frames_read(struct cursor *in, uint64_t count, struct frame_table *table, struct tree *tree);
bool frames_read_1(struct cursor *in, uint64_t count, struct frame_table *table, struct tree *tree);

static inline void stored_text_write(struct buffer *out, const char *text)
{
	buffer_append(out, text, strlen(text) + 1);
}

/* NULL if the text does not end. */
static inline const char *stored_text_read(struct cursor *in)
{
	size_t length = in->left > 0 ? strnlen((const char *)in->at, in->left) : 0;
	return (const char *)cursor_take(in, length + 1);
}
