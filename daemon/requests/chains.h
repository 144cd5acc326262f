/*
 * Follows a chain of async methods: down from its outermost task to what it awaits, and up again.
 *
 * Invariants:
 * - A task counts only if it refers to itself. A collection that moves a task leaves a convincing
 *   copy behind, and that refers to the new place instead.
 * - Each task must refer back to what awaits it. The collector frees a chain that nothing can ever
 *   resume, and new objects then take its places one by one.
 */
#pragma once

#include "daemon/model/stack.h"
#include "daemon/requests/task_types.h"

#define CHAIN_MAX_FRAMES 128 /* the inner ones are left out */
#define CHAIN_MAX_TASKS 128
#define CHAINS_MAX_PEERS 4096	/* later ones have no address */
#define CHAINS_MAX_WRAPPED 4096 /* past it they are all forgotten */

/* Empty when zeroed. */
struct chains {
	struct task_types types;
	/* Task.Run() does not refer to the async method that it started, so climbs note that. */
	struct map wrapped;
	struct map peers; /* the markers of sockets, by a hash of their text */
};

enum chain_state {
	CHAIN_GONE,   /* its outermost task has ended, or has moved */
	CHAIN_BROKEN, /* it has been freed, or is being linked just now */
	CHAIN_RUNNING,
	CHAIN_SUSPENDED,
};

struct chain {
	enum chain_state state;
	uint64_t top;	  /* where the outermost task is now */
	uint64_t request; /* Kestrel's object, if that task runs requests; or 0 */
	bool has_gap;	  /* it goes on in a Task.Run() whose method has not been found */
	uint32_t n_frames;
	const struct frame
		*frames[CHAIN_MAX_FRAMES + 1]; /* outermost first; the last is a marker */
};

/* What a climb has reached. */
struct chain_top {
	/* Without a request, it is the last task from which chain_read() leads back down; or 0. */
	uint64_t task;
	uint64_t request;
	bool has_own_code; /* a method up to that task is the application's */
};

void chains_deinit(struct chains *chains);
void chain_read(struct chains *chains, struct heap *heap, uint64_t top, struct chain *out);
bool frame_is_own(const struct frame *frame);
/* Goes up from anything that is awaited. It ends at a request, or at a task that nothing awaits. */
struct chain_top chain_climb(struct chains *chains, struct heap *heap, uint64_t object);
/* Leaf first, behind the label unless that is NULL. NULL when out of memory. */
struct stack *chain_stack(const struct chain *chain, const struct frame *label);
