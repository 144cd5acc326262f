/* Walks one captured user stack from its leaf to its thread's start. */
#pragma once

#include "daemon/unwind/last_stack.h"
#include "daemon/unwind/steps.h"

struct walk_result {
	const struct function **frames; /* room for STACK_MAX_FRAMES */
	size_t n_frames;		/* the walk appends */
	uint64_t root_sp; /* in the call that started the thread, or 0 if it did not get there */
	bool saw_freeable_code;
	bool saw_too_new_code; /* a frame is [unknown] because its method may be newer than the
				  sample */
};

/* Any last_stack gives the same result, and that of the thread's last walk gives it fastest. */
enum unwind_stop walk_stack(struct steps *steps, struct last_stack *last_stack,
			    const struct unwind_input *input, struct walk_result *result);
