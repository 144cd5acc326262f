/*
 * Remembers the root end of a thread's last stack, which its next stack mostly shares.
 *
 * A walk that reaches one of those frames with the same registers, and finds the same words
 * wherever the last walk read one, would take the same steps. So it copies the remaining frames.
 *
 * Invariant: a walk gives the same result with any last stack as with none.
 */
#pragma once

#include "daemon/model/stack.h"
#include "daemon/unwind/input.h"

#include <stdbool.h>

#define LAST_STACK_MAX_FRAMES 256

/* The registers with which a walk reached a frame. The rest of the walk used no others. */
struct frame_state {
	uint64_t pc, sp, fp;
	uint64_t fp_read_at;	    /* where the callee had saved fp, or 0 if it had not */
	const struct frame *frame;  /* NULL if the walk added none here */
	const struct frame *marker; /* which the walk added after the frame, or NULL */
};

struct last_stack {
	uint32_t batch; /* the stack holds only in this batch, since code may change afterwards */
	size_t count;
	struct frame_state states[LAST_STACK_MAX_FRAMES]; /* root first */
};

/* Compares one walk with a last stack. */
struct stack_matcher {
	struct last_stack *last_stack;
	size_t n_ahead; /* frames of the last stack that the walk has yet to pass */
	size_t n_fresh; /* the walk's own frames, leaf first, since matcher_forget() */
	struct frame_state fresh[LAST_STACK_MAX_FRAMES];
};

void matcher_start(struct stack_matcher *matcher, struct last_stack *last_stack, uint32_t batch);
/* Loads the words that will be compared into the CPU's cache, while the walk is on its way. */
void matcher_prefetch(const struct stack_matcher *matcher, const struct stack_window *window);
/* The walk has reached the root by itself, and its states become the last_stack. */
void matcher_finish(struct stack_matcher *matcher);
/* Copies the remaining frames if the stack still holds them. Only matcher_add() calls it. */
bool matcher_copy_rest(struct stack_matcher *matcher, const struct stack_window *window,
		       const struct frame **frames, size_t *n_frames);

/* Called after a step that depended on more than pc, sp, fp and the words of its own frame. */
static inline void matcher_forget(struct stack_matcher *matcher)
{
	matcher->n_fresh = 0;
}

/* Returns true if it could append all of the frames beyond `here`, which ends the walk. */
static inline bool matcher_add(struct stack_matcher *matcher, const struct frame_state *here,
			       const struct stack_window *window, const struct frame **frames,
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
