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
