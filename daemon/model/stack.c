#include "daemon/model/stack.h"

#include "base/hash.h"

struct stack *stack_new(const struct frame *const *frames, size_t n_frames)
{
	struct stack *stack = malloc(sizeof(*stack) + n_frames * sizeof(*frames));
	if (!stack)
		return NULL;
	uint64_t hash = n_frames;
	for (size_t i = 0; i < n_frames; i++) {
		stack->frames[i] = frames[i];
		hash = hash_mix(hash, frames[i]->hash);
	}
	stack->hash = hash;
	stack->n_references = 1;
	stack->n_frames = (uint32_t)n_frames;
	return stack;
}

struct stack *stack_ref(struct stack *stack)
{
	if (stack)
		stack->n_references++;
	return stack;
}

void stack_unref(struct stack *stack)
{
	if (stack && --stack->n_references == 0)
		free(stack);
}

struct stack *stack_new_with_leaves(const struct frame *const *leaves, size_t n_leaves,
				    const struct frame *const *frames, size_t n_frames)
{
	const struct frame *all[STACK_MAX_FRAMES];
	size_t n_kept = MIN(n_frames, STACK_MAX_FRAMES - n_leaves);
	for (size_t i = 0; i < n_leaves; i++)
		all[i] = leaves[i];
	for (size_t i = 0; i < n_kept; i++)
		all[n_leaves + i] = frames[n_frames - n_kept + i];
	return stack_new(all, n_leaves + n_kept);
}
