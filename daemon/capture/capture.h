/* The BPF programs, their timers and their ring. For the event loop, unless stated. */
#pragma once

#include "base/buffer.h"
#include "bpf/records.h"

#include <sys/types.h>

enum wait_capture {
	WAIT_CAPTURE_AUTO,
	WAIT_CAPTURE_RESUME,	 /* needs the sched_exit_tp tracepoint */
	WAIT_CAPTURE_SWITCH_OUT, /* for older kernels */
};

struct capture;

/* Opens all that may need CAP_SYS_ADMIN. Logs the cause and the cure of a failure. */
int capture_new(struct capture **out, enum wait_capture wait_capture);
void capture_free(struct capture *capture);

struct capture_status {
	enum wait_capture wait_capture;
	unsigned n_cpus_sampled, n_cpus_unsampled;
	uint64_t map_bytes;
	uint64_t cost_ns; /* of ticks and stacks in the kernel, since the start */
};

void capture_read_status(const struct capture *capture, struct capture_status *status);
/* The kernel writes these at any time. */
struct shared_tables *capture_tables(const struct capture *capture);

/* With a period of 0 no timer runs; without `waits` the scheduler's hooks are detached. */
int capture_run(struct capture *capture, uint64_t timer_period_ns, bool waits);

/* Readable when the ring should be drained ahead of its time. */
int capture_fd(const struct capture *capture);
/* Hands over, in order, at least every record that was complete at the call. Returns their size. */
size_t capture_drain(struct capture *capture,
		     void (*handle)(void *userdata, const struct record *record, size_t size),
		     void *userdata);

/* The entry captures nothing until it is given a probe and a period. -ENOSPC past MAX_TARGETS. */
int capture_add_target(struct capture *capture, const struct process_identity *identity,
		       struct target_entry **out);
void capture_remove_target(struct capture *capture, struct target_entry *entry);
/* Starts afresh to note the target's waits; threads that already wait need THREADS_ENROL. */
void capture_follow_waits(struct capture *capture, struct target_entry *entry, uint64_t since_ns);
void capture_ignore_waits(struct capture *capture, struct target_entry *entry);

enum thread_pass {
	THREADS_LIST,
	THREADS_ENROL,
	THREADS_SNAPSHOT, /* waiting threads whose slots ask for it */
};

/*
 * Runs over a process's threads, or over `tid` alone if that is not 0, without stopping them, and
 * appends a struct thread_snapshot for each that the pass reports. For any thread.
 */
int capture_visit_threads(const struct capture *capture, enum thread_pass pass, pid_t pid,
			  pid_t tid, struct buffer *snapshots);
