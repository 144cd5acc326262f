/* Reads one process, on a worker, to find out whether it has a runtime and what program it is. */
#pragma once

#include "daemon/capture/thread_reader.h"
#include "daemon/profiler/target.h"

/* Set the first group of fields, and zero the rest. */
struct examination {
	struct thread_reader *reader;
	struct native_cache *natives;
	pid_t pid;
	struct process *process; /* owned */
	/* The identity of a target with this pid that has an unwinder, if there is one. */
	struct process_identity known;

	int result; /* -ENOENT: it has no runtime */
	struct process_identity identity;
	struct unwinder *unwinder; /* owned; NULL for a known process, or an unsupported runtime */
	struct target_status status;
};

void examination_run(struct examination *examination);
void examination_free(struct examination *examination);
