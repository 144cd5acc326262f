/*
 * The root end of a thread's last stack, which its next one mostly shares. A walk that arrives at
 * one of its frames, and finds the same words wherever the last walk read one, would go the same
 * way. So it can copy the rest, and the result is exact.
 */
#pragma once

#include "daemon/model/stack.h"
#include "daemon/unwind/input.h"

#include <stdbool.h>

#define LAST_STACK_MAX_FRAMES 256

/* What a walk had on returning to a frame. It depends on no other register from there on. */
struct frame_state {
	uint64_t pc, sp, fp;
	uint64_t fp_read_at;		 /* between this sp and its callee's, or 0 if it was kept */
	const struct function *function; /* NULL if it added no frame */
};

struct last_stack {
	uint32_t batch; /* outside which its code may have changed */
	size_t count;
	struct frame_state states[LAST_STACK_MAX_FRAMES]; /* root first */
};

/* One walk along a last_stack. */
struct stack_matcher {
	struct last_stack *last_stack;
	size_t n_ahead; /* states that it may yet meet */
	size_t n_fresh; /* its own since its last step that may not be repeated, leaf first */
	struct frame_state fresh[LAST_STACK_MAX_FRAMES];
};

void matcher_start(struct stack_matcher *matcher, struct last_stack *last_stack, uint32_t batch);
/* The walk has reached the root by itself, and its states become the last_stack. */
void matcher_finish(struct stack_matcher *matcher);
/* For matcher_add(). */
bool matcher_copy_rest(struct stack_matcher *matcher, const struct stack_window *window,
		       const struct function **frames, size_t *n_frames);

static inline void matcher_forget(struct stack_matcher *matcher)
{
	matcher->n_fresh = 0;
}

/* Returns true if it could append all of the frames beyond `here`, which ends the walk. */
static inline bool matcher_add(struct stack_matcher *matcher, const struct frame_state *here,
			       const struct stack_window *window, const struct function **frames,
			       size_t *n_frames)
{
	const struct frame_state *old = matcher->last_stack->states;
	if (matcher->n_fresh == LAST_STACK_MAX_FRAMES)
		matcher_forget(matcher);
	matcher->fresh[matcher->n_fresh++] = *here;

	while (matcher->n_ahead > 0 && old[matcher->n_ahead - 1].sp < here->sp)
		matcher->n_ahead--;
	if (matcher->n_ahead == 0)
		return false;
	old += matcher->n_ahead - 1;
	return old->sp == here->sp && old->pc == here->pc && old->fp == here->fp &&
	       matcher_copy_rest(matcher, window, frames, n_frames);
}
