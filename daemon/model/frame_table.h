/*
 * Holds one copy of each function, binary, frame and text that a target's stacks refer to.
 *
 * Invariants:
 * - What the table returns never changes and lives as long as the table, so any thread may read it.
 * - Only the table's owner adds to it.
 * - Locations never take the room of names: they get only the first half of the table.
 */
#pragma once

#include "base/charge.h"
#include "base/map.h"
#include "proto/frame.h"

#define FRAME_TABLE_MAX_BYTES (64 << 20) /* past it, new functions are [unknown] */
#define FRAME_TABLE_LOCATION_BYTES (FRAME_TABLE_MAX_BYTES / 2) /* past it, frames have no lines */

enum marker {
	MARKER_TRUNCATED,
	MARKER_UNKNOWN,
	MARKER_CONTEXT_SWITCH,
};

const struct function *function_marker(enum marker marker);

static inline const struct frame *frame_marker(enum marker marker)
{
	return &function_marker(marker)->frame;
}

/* Empty when zeroed. */
struct frame_table {
	struct map by_hash;
	size_t n_bytes, n_managed_functions;
	struct charge memory; /* the owner may set its payer while the table is empty */
};

void frame_table_deinit(struct frame_table *table);

/* These two copy the texts of `wanted`, in which NULL counts as empty. They ignore its hash. */
const struct function *function_intern(struct frame_table *table, const struct function *wanted);
/* NULL if there is no room. */
const struct binary *binary_intern(struct frame_table *table, const struct binary *wanted);

/*
 * The function, the binary and the callee must be the table's, and the file is copied. A location
 * with a line loses its offset, so that one line is one frame. If there is no room, the result is
 * the function's own frame.
 */
const struct frame *frame_intern(struct frame_table *table, const struct function *function,
				 const struct location *wanted);
/* Equal texts give the same pointer. NULL if there is no room. */
const char *text_intern(struct frame_table *table, const char *text);
