/* Asks a target's runtime, again and again while it starts, whether it can be traced yet. */
#include "base/clock.h"
#include "base/log.h"
#include "base/timer.h"
#include "daemon/profiler/internal.h"

#define FIRST_RETRY_NS (10 * NS_PER_MS)
#define LAST_RETRY_NS (400 * NS_PER_MS)
#define COMPLAIN_AFTER_NS (10 * NS_PER_SECOND)

struct attachment {
	sd_event_source *retry_timer;
	uint64_t retry_ns;
	uint64_t complain_at_ns;

	/* The job's. */
	const struct capture *capture;
	pid_t pid;
	struct process_identity identity;
	struct runtime_info runtime;
	struct thread_probe probe;
	int result;
};

bool is_same_identity(const struct process_identity *a, const struct process_identity *b)
{
	return a->kernel_pid == b->kernel_pid && a->start_time == b->start_time &&
	       a->exec_id == b->exec_id;
}

/* Returns how many there are, at least one. */
static int list_threads(const struct capture *capture, pid_t pid, pid_t tid, struct buffer *threads)
{
	int r = capture_visit_threads(capture, THREADS_LIST, pid, tid, threads);
	return r < 0 ? r : (int)(threads->size / sizeof(struct thread_snapshot)) ?: -ESRCH;
}

int read_identity(const struct capture *capture, pid_t pid, struct process_identity *identity)
{
	_cleanup_(buffer_deinit) struct buffer threads = { 0 };
	int r = list_threads(capture, pid, pid, &threads);
	if (r >= 0)
		*identity = ((const struct thread_snapshot *)threads.bytes)->identity;
	return MIN(r, 0);
}

static int attach(struct attachment *attachment, struct unwinder *unwinder)
{
	_cleanup_(buffer_deinit) struct buffer listed = { 0 };
	int n_threads = list_threads(attachment->capture, attachment->pid, 0, &listed);
	if (n_threads < 0)
		return n_threads;
	const struct thread_snapshot *snapshots = (const struct thread_snapshot *)listed.bytes;
	if (!is_same_identity(&snapshots->identity, &attachment->identity))
		return -ESRCH;

	_cleanup_free_ struct thread_address *threads = calloc(n_threads, sizeof(*threads));
	if (!threads)
		return -ENOMEM;
	for (int i = 0; i < n_threads; i++)
		threads[i] = (struct thread_address){ snapshots[i].tid,
						      snapshots[i].registers.thread_pointer };
	return unwinder_attach(unwinder, threads, n_threads, &attachment->probe,
			       &attachment->runtime);
}

static void run_attempt(struct job *job)
{
	struct target *target = CONTAINER_OF(job, struct target, job);
	target->attachment->result = attach(target->attachment, target->unwinder);
}

static void retry_later(struct target *target)
{
	struct attachment *attachment = target->attachment;
	struct target_status *status = &target->status;
	if (attachment->result != -EAGAIN)
		snprintf(status->runtime.reason, sizeof(status->runtime.reason),
			 "its threads cannot be read: %s", strerror(-attachment->result));
	if (clock_now() > attachment->complain_at_ns) {
		attachment->complain_at_ns = UINT64_MAX;
		log_warning("pid %d (%s) cannot be traced yet: %s", status->process.pid,
			    status->process.name, status->runtime.reason);
	}
	timer_set(attachment->retry_timer, attachment->retry_ns);
	attachment->retry_ns = MIN(attachment->retry_ns * 3 / 2, LAST_RETRY_NS);
}

static void finish_attempt(struct job *job)
{
	_cleanup_(target_unrefp) struct target *target = target_take_job(job);
	struct attachment *attachment = target->attachment;
	if (target->gone)
		return;
	target->status.runtime = attachment->runtime;
	if (attachment->result >= 0) {
		target_become_ready(target, &attachment->probe);
	} else if (attachment->result == -EPROTONOSUPPORT) {
		target_become_unsupported(target);
	} else if (attachment->result == -ESRCH) {
		target_let_go(target, NULL);
	} else {
		retry_later(target);
		return;
	}
	attachment_free(TAKE_PTR(target->attachment));
}

static int on_retry(sd_event_source *source, uint64_t time_us, void *userdata)
{
	struct target *target = userdata;
	if (!target->gone)
		target_submit(target, run_attempt, finish_attempt);
	return 0;
}

int attachment_start(struct target *target)
{
	struct attachment *attachment = target->attachment = malloc(sizeof(*attachment));
	if (!attachment)
		return -ENOMEM;
	*attachment = (struct attachment){
		.retry_ns = FIRST_RETRY_NS,
		.complain_at_ns = clock_now() + COMPLAIN_AFTER_NS,
		.capture = target->profiler->capture,
		.pid = target->status.process.pid,
		.identity = target->entry->identity,
		.runtime = target->status.runtime,
	};
	return timer_start(target->profiler->event, &attachment->retry_timer, 0, on_retry, target);
}

void attachment_free(struct attachment *attachment)
{
	if (!attachment)
		return;
	sd_event_source_disable_unref(attachment->retry_timer);
	free(attachment);
}
