/*
 * A call stack. It never changes and is counted by references, so threads can share it. It borrows
 * its functions, whose table must outlive it.
 *
 * Labels come before the leaf. A stack that runs an async method may also have that method's
 * logical callers. They follow the root, behind a label LABEL_ASYNC_CALLERS whose value is the
 * number of outer frames that they replace.
 */
#pragma once

#include "base/cleanup.h"
#include "daemon/model/frame_table.h"

#define STACK_MAX_FRAMES 2048

struct stack {
	uint64_t hash; /* of its frames' hashes: equal stacks have equal hashes everywhere */
	_Atomic uint32_t n_references;
	uint32_t n_frames;
	const struct frame *frames[]; /* leaf first */
};

/* NULL when out of memory. */
struct stack *stack_new(const struct frame *const *frames, size_t n_frames);
/* The same, with `leaves` before the frames. A stack that grows too deep loses its inner calls. */
struct stack *stack_new_with_leaves(const struct frame *const *leaves, size_t n_leaves,
				    const struct frame *const *frames, size_t n_frames);
/* Both accept NULL. */
struct stack *stack_ref(struct stack *stack);
void stack_unref(struct stack *stack);
DEFINE_CLEANUP(struct stack *, stack_unref)
