#include "daemon/unwind/last_stack.h"

#include "daemon/arch/arch.h"

#include <string.h>

/* A call pushes the return address, or else the callee saves it next to the frame pointer. */
static uint64_t pc_read_at(const struct frame_state *state)
{
	return HAS_LINK_REGISTER ? state->fp_read_at + sizeof(state->fp)
				 : state->sp - sizeof(state->pc);
}

void matcher_start(struct stack_matcher *matcher, struct last_stack *last_stack, uint32_t batch)
{
	if (last_stack->batch != batch)
		last_stack->count = 0;
	last_stack->batch = batch;
	matcher->last_stack = last_stack;
	matcher->n_ahead = last_stack->count;
	matcher->n_fresh = 0;
}

void matcher_prefetch(const struct stack_matcher *matcher, const struct stack_window *window)
{
	const struct frame_state *states = matcher->last_stack->states;
	for (size_t i = 0; i < matcher->n_ahead; i++) {
		uint64_t offset = pc_read_at(&states[i]) - window->address;
		if (offset < window->size)
			__builtin_prefetch(window->bytes + offset);
	}
}

static void save_stack(struct stack_matcher *matcher, size_t n_kept)
{
	struct last_stack *last_stack = matcher->last_stack;
	for (last_stack->count = n_kept;
	     matcher->n_fresh > 0 && last_stack->count < LAST_STACK_MAX_FRAMES;)
		last_stack->states[last_stack->count++] = matcher->fresh[--matcher->n_fresh];
}

void matcher_finish(struct stack_matcher *matcher)
{
	save_stack(matcher, 0);
}

static uint64_t word_at(const struct stack_window *window, uint64_t address)
{
	uint64_t word;
	memcpy(&word, window->bytes + (address - window->address), sizeof(word));
	return word;
}

bool matcher_copy_rest(struct stack_matcher *matcher, const struct stack_window *window,
		       const struct frame **frames, size_t *n_frames)
{
	const struct frame_state *states = matcher->last_stack->states;
	size_t n_beyond = matcher->n_ahead - 1, count = *n_frames;
	if (states[n_beyond].sp < window->address ||
	    states[0].sp - window->address > window->size ||
	    count + 2 * n_beyond > STACK_MAX_FRAMES)
		return false;

	for (size_t i = n_beyond; i-- > 0;) {
		const struct frame_state *old = &states[i];
		if (strip_return_address(word_at(window, pc_read_at(old))) != old->pc ||
		    (old->fp_read_at && word_at(window, old->fp_read_at) != old->fp)) {
			matcher->n_ahead = i + 1;
			return false;
		}
		if (old->frame)
			frames[count++] = old->frame;
		if (old->marker)
			frames[count++] = old->marker;
	}
	*n_frames = count;
	save_stack(matcher, n_beyond);
	return true;
}
