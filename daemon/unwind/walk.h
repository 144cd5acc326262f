/*
 * Walks one captured user stack, from its leaf to the start of its thread.
 *
 * Each step applies the frame rule of the current address. Where there is none, the walk falls back
 * on a search of the stack, the runtime's record of its last call to native code, or the frame
 * pointer.
 *
 * Invariants:
 * - Unwind data is trusted as long as it leads to known code. Any other way of finding a return
 *   address counts only if a call instruction precedes that address.
 * - Where frames may have been skipped, one [unknown] stands for them.
 * - The stack is read only from the copy. Code is read from the target.
 */
#pragma once

#include "daemon/unwind/last_stack.h"
#include "daemon/unwind/steps.h"

struct walk_result {
	const struct frame **frames; /* room for STACK_MAX_FRAMES */
	size_t n_frames;	     /* the walk appends */
	uint64_t root_sp; /* in the call that started the thread, or 0 if the walk ended early */
	bool saw_freed_code;
	bool saw_too_new_code; /* a frame is [unknown], as its method may postdate the sample */
};

/* The result does not depend on `last_stack`, but comes fastest if that is the same thread's. */
enum unwind_stop walk_stack(struct steps *steps, struct last_stack *last_stack,
			    const struct unwind_input *input, struct walk_result *result);
