/* Walks one captured user stack from its leaf to its thread's start. */
#pragma once

#include "daemon/unwind/steps.h"
#include "daemon/unwind/trail.h"

struct walk_result {
	const struct function **frames; /* room for STACK_MAX_FRAMES */
	size_t n_frames;		/* the walk appends */
	uint64_t root_sp; /* in the call that started the thread, or 0 if it did not get there */
	bool saw_freeable_code;
};

/* Any trail gives the same result, and that of the thread's last walk gives it fastest. */
enum unwind_stop walk_stack(struct steps *steps, struct trail *trail,
			    const struct unwind_input *input, struct walk_result *result);
