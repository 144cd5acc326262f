#include "daemon/requests/callers.h"

#include "proto/event.h"

#define THREADING "System.Threading."
#define COMPILER_SERVICES "System.Runtime.CompilerServices."

/* What the innermost piece of async work in a stack starts with. */
enum start_kind {
	START_NONE,
	START_REQUEST, /* Kestrel's own loop */
	START_BOX,
	START_RUNTIME_TASK,
	START_DELEGATE, /* as for Task.Run() */
};

struct start {
	enum start_kind kind;
	uint32_t n_inner_frames;
};

static enum start_kind classify(const struct function *function)
{
	if (function->kind != FRAME_MANAGED)
		return START_NONE;
	if (function_runs_requests(function))
		return START_REQUEST;
	if (!strncmp(function->scope, COMPILER_SERVICES, strlen(COMPILER_SERVICES)))
		return strstr(function->scope, "StateMachineBox`")	 ? START_BOX
		       : strstr(function->name, "DispatchContinuations") ? START_RUNTIME_TASK
									 : START_NONE;
	if (strncmp(function->scope, THREADING, strlen(THREADING)) != 0)
		return START_NONE;
	/* The JIT may have inlined a box's own methods into either of these. */
	if (!strcmp(function->name, "Dispatch") || !strcmp(function->name, "RunContinuations"))
		return START_BOX;
	return !strcmp(function->name, "ExecuteWithThreadLocal") ? START_DELEGATE : START_NONE;
}

static struct start find_start(const struct stack *stack)
{
	for (uint32_t i = 0; i < stack->n_frames; i++) {
		enum start_kind kind = classify(stack->frames[i]->function);
		if (kind != START_NONE)
			return (struct start){ kind, i + (kind == START_REQUEST) };
	}
	return (struct start){ .kind = START_NONE };
}

/* A running generic method has its type arguments in its name, and its definition has not. */
static bool is_same_method(const struct function *running, const struct function *definition)
{
	size_t length = strlen(definition->scope);
	return !strncmp(running->scope, definition->scope, length) &&
	       (!running->scope[length] || running->scope[length] == '[');
}

/* Whether the task is what the start has called. If so, the frames between the two are left out. */
static bool runs_task(const struct stack *stack, struct start *start, const struct task_type *type)
{
	if (!type || type->kind != TASK_BOX || !type->frame)
		return type && start->kind == (type->kind == TASK_RUNTIME ? START_RUNTIME_TASK
					       : type->kind == TASK_BOX	  ? START_BOX
									  : START_DELEGATE);
	for (uint32_t i = start->n_inner_frames; start->kind == START_BOX && i-- > 0;)
		if (is_same_method(stack->frames[i]->function, type->frame->function)) {
			start->n_inner_frames = i + 1;
			return true;
		}
	return false;
}

/* Innermost first. The methods above Kestrel's loop are a connection's, and no request's. */
static size_t name_callers(struct task_types *types, struct heap *heap,
			   const struct request_clues *clues, const struct frame **frames)
{
	size_t count = 0;
	for (size_t i = 0; i < MIN(clues->n_callers, MAX_ASYNC_CALLERS); i++) {
		uint64_t address = clues->callers[i] & ~(uint64_t)CALLER_IS_CONTINUATION;
		bool is_continuation = clues->callers[i] & CALLER_IS_CONTINUATION;
		const struct task_type *type =
			is_continuation ? NULL : task_types_find(types, heap, address);
		const struct frame *frame = is_continuation
						    ? task_types_resumption(types, heap, address)
					    : type ? type->frame
						   : NULL;
		if (frame)
			frames[count++] = frame;
		if (frame && function_runs_requests(frame->function))
			return count;
	}
	if (clues->n_callers >= MAX_ASYNC_CALLERS)
		frames[count++] = frame_marker(MARKER_TRUNCATED);
	return count;
}

/* NULL if there is no room. */
static struct stack *add_callers(struct task_types *types, struct heap *heap,
				 const struct request_clues *clues, const struct stack *stack,
				 struct start start)
{
	char n_outer[16];
	snprintf(n_outer, sizeof(n_outer), "%u", stack->n_frames - start.n_inner_frames);
	const struct function wanted = { .kind = FRAME_LABEL,
					 .scope = LABEL_ASYNC_CALLERS,
					 .name = n_outer };
	const struct frame *frames[MAX_ASYNC_CALLERS + 2] = {
		&function_intern(heap->context->functions, &wanted)->frame
	};
	if (frames[0]->function->kind != FRAME_LABEL ||
	    stack->n_frames + ARRAY_SIZE(frames) + MAX_LABELS > STACK_MAX_FRAMES)
		return NULL;
	size_t count =
		start.kind == START_REQUEST ? 0 : name_callers(types, heap, clues, frames + 1);
	return stack_new_with_leaves(stack->frames, stack->n_frames, frames, count + 1);
}

bool callers_confirm(struct task_types *types, struct heap *heap, const struct request_clues *clues,
		     const struct stack *stack, struct stack **with_callers)
{
	heap_forgive(heap);
	struct start start = find_start(stack);
	const struct task_type *type = task_types_find(types, heap, clues->running_type);
	bool is_in_loop = start.kind == START_REQUEST;
	bool is_own_task = is_in_loop ? type && (type->request_offset || type->kind == TASK_RUNTIME)
				      : runs_task(stack, &start, type);
	if (is_in_loop || is_own_task)
		*with_callers = add_callers(types, heap, clues, stack, start);
	if (clues->source == REQUEST_BY_TASK || clues->source == REQUEST_BY_NOTED_TASK)
		return is_own_task;
	return clues->source != REQUEST_BY_STACK || is_in_loop;
}
