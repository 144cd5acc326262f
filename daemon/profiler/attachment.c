#include "daemon/profiler/attachment.h"

#include "base/clock.h"

#define RETRY_MIN_NS (5 * NS_PER_MS)
#define RETRY_MAX_NS (5 * NS_PER_SECOND)

static int attach(struct attachment *attachment)
{
	_cleanup_(buffer_deinit) struct buffer listed = { 0 };
	int n_threads = thread_reader_list(attachment->reader, attachment->pid, &listed);
	if (n_threads < 0)
		return runtime_explain(&attachment->runtime, n_threads,
				       "its threads cannot be read: %s", strerror(-n_threads));
	const struct thread_snapshot *snapshots = (const struct thread_snapshot *)listed.bytes;
	if (!is_same_identity(&snapshots->identity, &attachment->identity))
		return -ESRCH;

	_cleanup_free_ struct thread_address *threads = calloc(n_threads, sizeof(*threads));
	if (!threads)
		return runtime_explain(&attachment->runtime, -ENOMEM,
				       "the daemon is out of memory");
	for (int i = 0; i < n_threads; i++)
		threads[i] = (struct thread_address){ snapshots[i].tid,
						      snapshots[i].registers.thread_pointer };
	return unwinder_attach(attachment->unwinder, threads, n_threads, &attachment->probe,
			       &attachment->runtime);
}

void attachment_attempt(struct attachment *attachment)
{
	attachment->result = attach(attachment);
}

uint64_t attachment_retry_delay(uint64_t age_ns)
{
	return MIN(MAX(age_ns / 8, RETRY_MIN_NS), RETRY_MAX_NS);
}
