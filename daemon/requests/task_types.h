/*
 * What each type is to a chain of async methods. A type is read once, and known by its address.
 *
 * The C# compiler turns an async method into a state machine, which the runtime keeps in a task
 * called a box. From .NET 11 on the runtime can suspend methods itself. One task then holds a list
 * of continuations, of which the first may be a link to what they await.
 */
#pragma once

#include "daemon/requests/heap.h"

#define TASK_TYPES_MAX 8192 /* past it they are all forgotten */
#define AWAITED_PIPE_DATA "data from a pipe"
#define MACHINE_MAX_AWAITERS 16
#define MACHINE_KEPT_STATES 64 /* later awaits of one method have no line */

enum task_kind {
	TASK_OTHER, /* it may be awaited, but has no async method in it */
	TASK_BOX,
	TASK_MACHINE, /* a state machine that is an object, as in a debug build or an iterator */
	TASK_RUNTIME,
};

struct task_type {
	enum task_kind kind;
	bool is_task; /* it derives from System.Threading.Tasks.Task */
	uint32_t n_words;
	/* Of the reference to what it awaits in turn, as a task with a time limit does; or 0. */
	uint32_t inner_offset;
	const struct frame *marker; /* "[awaits delay]"; for TASK_OTHER */
	bool is_socket, is_unwrapper;

	/* For a box whose state machine is an object, this alone is set. */
	uint32_t machine_offset;

	/* Offsets within the box, or within the state machine if that is an object. */
	uint64_t machine_type;
	uint32_t state_offset, builder_offset, n_awaiters, awaiter_offsets[MACHINE_MAX_AWAITERS];
	uint32_t request_offset;      /* only in the method of Kestrel's that runs requests */
	const struct frame *frame;    /* without a line */
	const struct frame *awaits[]; /* by state; MACHINE_KEPT_STATES, made when first needed */
};

/* Empty when zeroed. */
struct task_types {
	struct map by_address;
	struct map resumptions;	  /* the frames of continuations, by their ResumeInfo */
	bool has_passing_entries; /* they can be unloaded, and may be wrong by the next batch */
	struct charge memory;
};

void task_types_deinit(struct task_types *types);
/* Results last until this is called. */
void task_types_start_batch(struct task_types *types);
/* Fills in what the probe needs of the core library. False while tasks are not loaded. */
bool task_types_learn_probe(struct heap *heap);
/* NULL if no type is there, or there is no room. */
const struct task_type *task_types_find(struct task_types *types, struct heap *heap,
					uint64_t address);
const struct frame *task_type_await_frame(const struct task_type *type, struct heap *heap,
					  int32_t state);
/* The frame of a continuation. NULL for a link, which is no method's. */
const struct frame *task_types_resumption(struct task_types *types, struct heap *heap,
					  uint64_t resume_info);

/* Whether it is the method of Kestrel's that runs one request after another. */
bool function_runs_requests(const struct function *function);
/* "[awaits delay]" for "delay". */
const struct frame *await_marker(const struct runtime_context *context, const char *what);
