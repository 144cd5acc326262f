/*
 * The names of a target's threads, as the program set them.
 *
 * Every sample carries the kernel's name for its thread, the "comm", which the runtime sets to the
 * first 15 bytes of the program's name. The whole name is read from the runtime when the comm
 * changes, and every few seconds, because the runtime leaves the main thread's comm alone.
 *
 * Invariant: a thread that the runtime does not know, or whose name it cannot give, has its comm.
 */
#pragma once

#include "daemon/runtime/runtime_set.h"

#define THREAD_NAMES_CACHED 256

/* Empty when zeroed. */
struct thread_names {
	struct thread_name {
		struct named_thread thread;
		const char *name;
		uint64_t read_ns;
		bool is_from_runtime;
	} by_tid[THREAD_NAMES_CACHED];
};

/* The name lives as long as the runtimes' frame table. It is empty if the thread has none. */
const char *thread_names_find(struct thread_names *names, struct runtime_set *runtimes,
			      const struct named_thread *thread, uint64_t now_ns);
