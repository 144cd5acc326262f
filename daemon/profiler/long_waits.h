/*
 * Takes the stacks of threads that stay off their CPU, without waking or stopping them.
 *
 * The kernel reports a wait only when it ends, and a target's samples cannot be given out past a
 * wait whose stack is unknown. So once a wait has gone on for a while, a worker reads the thread's
 * registers with a task iterator, and its stack from the target's memory.
 */
#pragma once

#include "daemon/capture/capture.h"
#include "daemon/profiler/observer.h"

/* Where a target's threads are read from. */
struct thread_source {
	struct capture *capture;
	const struct target_memory *memory;
	struct thread_probe probe;
	pid_t pid;
};

/* Empty when zeroed. */
struct long_waits {
	struct open_wait *waits; /* by rising thread_index */
	size_t n_waits, capacity;
	size_t n_threads; /* all of the target's followed threads, waiting or not */
};

/*
 * Adds an observation for each wait that still goes on. Returns when the oldest wait began whose
 * stack is still unknown, or UINT64_MAX if there is none.
 */
uint64_t long_waits_observe(const struct long_waits *waits, const struct thread_source *source,
			    uint64_t period_ns, struct observer *observer);

/* Unwinds a few threads only to fill the caches, so that a first session starts without delay. */
void warm_up_unwinder(struct unwinder *unwinder, const struct thread_source *source);
