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
	uint64_t first_attempt_ns;

	/* The result of the last attempt: that of unwinder_attach(), or -ESRCH if the process is
	 * gone. */
	int result;
	struct thread_probe probe;
};

/* Makes one attempt. It may block on the target. */
void attachment_attempt(struct attachment *attachment);
/* Whether the failures so far can no longer be put down to a runtime that is starting. */
bool attachment_has_failed(const struct attachment *attachment, uint64_t now_ns);
/* How long to wait before the next attempt, if the process last changed `age_ns` ago. */
uint64_t attachment_retry_delay(uint64_t age_ns);
