/*
 * The stacks of one segment as a prefix tree, and the form that its samples take. Frames and
 * nodes are numbered from 1 as they first appear. Empty when zeroed.
 */
#pragma once

#include "daemon/model/event.h"
#include "daemon/model/sample.h"

#include <stdbool.h>

#define TREE_MAX_NODES (1 << 21)
#define TREE_MAX_FRAMES TREE_MAX_NODES
#define TREE_MAX_THREADS (1 << 18)
/* A stack's frames, and one more for [truncated]. */
#define TREE_MAX_DEPTH (STACK_MAX_FRAMES + 1)

#define STORED_EVENT_UNIT_NS NS_PER_MS /* of the times of events */

/* A sample's state byte. */
#define STATE_TYPE_MASK 0x03
#define STATE_ACTIVITY_SHIFT 2
#define STATE_ACTIVITY_MASK 0x07
#define STATE_NAMED 0x20    /* the thread's name follows, and holds from now on */
#define STATE_EVENT 0x40    /* it is no sample, but an event; a name holds for that alone */
#define STATE_RESTATED 0x80 /* it repeats, at a segment's start, what held before */

_Static_assert(SAMPLE_TYPE_ERROR == 0 && SAMPLE_TYPE_EXTERNAL == 1 && SAMPLE_TYPE_MANAGED == 2 &&
		       ACTIVITY_RUNNING == 0 && ACTIVITY_BLOCKED == 1 && ACTIVITY_RUNNABLE == 2 &&
		       ACTIVITY_OFF_CPU == 3 && ACTIVITY_LOST == 4 && ACTIVITY_ENDED == 5 &&
		       FRAME_MANAGED == 0 && FRAME_NATIVE == 1 && FRAME_KERNEL == 2 &&
		       FRAME_MARKER == 3 && FRAME_LABEL == 4,
	       "these numbers are in users' files");

struct tree_node {
	uint32_t parent; /* 0 at a root */
	uint32_t frame;	 /* 0: the node was in a damaged chunk */
};

struct tree {
	const struct frame **frames; /* NULL: it was in a damaged chunk */
	size_t n_frames, frames_capacity;
	struct tree_node *nodes;
	size_t n_nodes, nodes_capacity;
};

void tree_deinit(struct tree *tree);
size_t tree_held_bytes(const struct tree *tree);
/* Both return the new number, or 0 past the limit or when out of memory. */
uint32_t tree_add_frame(struct tree *tree, const struct frame *frame);
uint32_t tree_add_node(struct tree *tree, uint32_t parent, uint32_t frame);
/* Grows the tree to these counts, with unknown entries for what missing chunks had defined. */
bool tree_pad(struct tree *tree, uint64_t n_frames, uint64_t n_nodes);
/* Fills `frames`, which has room for TREE_MAX_DEPTH, leaf first. 0 if the node is not known. */
size_t tree_read_frames(const struct tree *tree, uint32_t node, const struct frame **frames);
