#include "daemon/unwind/trail.h"

#include <string.h>

void follower_start(struct follower *follower, struct trail *trail, uint32_t batch)
{
	if (trail->batch != batch)
		trail->count = 0;
	trail->batch = batch;
	follower->trail = trail;
	follower->n_ahead = trail->count;
	follower->n_fresh = 0;
}

static void lay_trail(struct follower *follower, size_t n_kept)
{
	struct trail *trail = follower->trail;
	for (trail->count = n_kept; follower->n_fresh > 0 && trail->count < TRAIL_MAX_FRAMES;)
		trail->footprints[trail->count++] = follower->fresh[--follower->n_fresh];
}

void follower_finish(struct follower *follower)
{
	lay_trail(follower, 0);
}

static bool holds(const struct stack_window *window, uint64_t address, uint64_t word)
{
	return memcmp(window->bytes + (address - window->address), &word, sizeof(word)) == 0;
}

bool follower_join(struct follower *follower, const struct stack_window *window,
		   const struct function **frames, size_t *n_frames)
{
	const struct footprint *footprints = follower->trail->footprints;
	size_t n_beyond = follower->n_ahead - 1, count = *n_frames;
	if (footprints[n_beyond].sp < window->address ||
	    footprints[0].sp - window->address > window->size ||
	    count + n_beyond > STACK_MAX_FRAMES)
		return false;

	for (size_t i = n_beyond; i-- > 0;) {
		const struct footprint *old = &footprints[i];
		if (!holds(window, old->sp - sizeof(old->ip), old->ip) ||
		    (old->bp_read_at && !holds(window, old->bp_read_at, old->bp))) {
			follower->n_ahead = i + 1;
			return false;
		}
		if (old->function)
			frames[count++] = old->function;
	}
	*n_frames = count;
	lay_trail(follower, n_beyond);
	return true;
}
