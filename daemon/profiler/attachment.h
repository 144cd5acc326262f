/*
 * Finds out whether a target's runtime can be traced.
 *
 * A runtime that is still starting fails the same checks as one that we do not understand. So a
 * failure is tried again, ever less often, and after a few seconds it is called unsupported. The
 * attempts go on even then, since the runtime may only have been paused at its start.
 */
#pragma once

#include "daemon/capture/thread_reader.h"
#include "daemon/unwind/unwinder.h"

/* Set the first group of fields, and zero the rest. */
struct attachment {
	struct thread_reader *reader;
	struct unwinder *unwinder;
	pid_t pid;
	struct process_identity identity;
	struct runtime_info runtime;

	/* The result of the last attempt, as of unwinder_attach(). */
	int result;
	struct thread_probe probe;
};

/* Makes one attempt. It may block on the target. */
void attachment_attempt(struct attachment *attachment);
/* How long to wait before the next attempt, if the process last changed `age_ns` ago. */
uint64_t attachment_retry_delay(uint64_t age_ns);
