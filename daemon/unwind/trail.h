/*
 * The root end of a thread's last stack, which its next one mostly shares. A walk that arrives at
 * one of its frames, and finds the same words wherever the last walk read one, would go the same
 * way. So it can copy the rest, and the result is exact.
 */
#pragma once

#include "daemon/unwind/unwinder.h"

#define TRAIL_MAX_FRAMES 256

/* What a walk had on returning to a frame. It depends on no other register from there on. */
struct footprint {
	uint64_t ip, sp, bp;
	uint64_t bp_read_at;		 /* between this sp and its callee's, or 0 if it was kept */
	const struct function *function; /* NULL if it added no frame */
};

struct trail {
	uint32_t batch; /* outside which its code may have changed */
	size_t count;
	struct footprint footprints[TRAIL_MAX_FRAMES]; /* root first */
};

/* One walk along a trail. */
struct follower {
	struct trail *trail;
	size_t n_ahead; /* footprints that it may yet meet */
	size_t n_fresh; /* its own since its last step that may not be repeated, leaf first */
	struct footprint fresh[TRAIL_MAX_FRAMES];
};

void follower_start(struct follower *follower, struct trail *trail, uint32_t batch);
/* The walk has reached the root by itself, and its footprints become the trail. */
void follower_finish(struct follower *follower);
/* For follower_arrive(). */
bool follower_join(struct follower *follower, const struct stack_window *window,
		   const struct function **frames, size_t *n_frames);

static inline void follower_forget(struct follower *follower)
{
	follower->n_fresh = 0;
}

/* Returns true if it could append all of the frames beyond `here`, which ends the walk. */
static inline bool follower_arrive(struct follower *follower, const struct footprint *here,
				   const struct stack_window *window,
				   const struct function **frames, size_t *n_frames)
{
	const struct footprint *old = follower->trail->footprints;
	if (follower->n_fresh == TRAIL_MAX_FRAMES)
		follower_forget(follower);
	follower->fresh[follower->n_fresh++] = *here;

	while (follower->n_ahead > 0 && old[follower->n_ahead - 1].sp < here->sp)
		follower->n_ahead--;
	if (follower->n_ahead == 0)
		return false;
	old += follower->n_ahead - 1;
	return old->sp == here->sp && old->ip == here->ip && old->bp == here->bp &&
	       follower_join(follower, window, frames, n_frames);
}
