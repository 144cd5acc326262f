/*
 * Reads the registers and kernel stacks of a process's threads with BPF task iterators, which do
 * not stop or wake them. Any thread may call these. Results are appended to a buffer as an array of
 * struct thread_snapshot.
 */
#pragma once

#include "base/buffer.h"
#include "daemon/capture/target_table.h"

struct nettraced_bpf;
struct thread_reader;

int thread_reader_new(struct thread_reader **out, const struct nettraced_bpf *bpf,
		      struct target_table *table);
void thread_reader_free(struct thread_reader *reader);

/* Before Linux 6.1 an iterator cannot be limited to one process, so each call passes every task. */
bool thread_reader_scans_host(const struct thread_reader *reader);

/* Returns the number of threads, or -ESRCH if there is none. */
int thread_reader_list(struct thread_reader *reader, pid_t pid, struct buffer *snapshots);
int thread_reader_identify(struct thread_reader *reader, pid_t pid,
			   struct process_identity *identity);
/* Starts following those threads of a target that were waiting before its waits were wanted. */
int thread_reader_follow(struct thread_reader *reader, pid_t pid);
/*
 * Takes a snapshot of each of these waits' threads that is still off its CPU. `n_threads` is the
 * number of threads in the whole process.
 */
void thread_reader_snapshot_waits(struct thread_reader *reader, pid_t pid, size_t n_threads,
				  const struct open_wait *waits, size_t n_waits,
				  struct buffer *snapshots);

/*
 * Calls `handle` for each of these waits that goes on, but only for want of a CPU. Unlike the
 * functions above, this one is for the event loop alone.
 */
void thread_reader_find_wakeups(struct thread_reader *reader, const struct open_wait *waits,
				size_t n_waits,
				void (*handle)(void *userdata, uint32_t tid, uint64_t woken_ns),
				void *userdata);

static inline bool is_same_identity(const struct process_identity *a,
				    const struct process_identity *b)
{
	return a->kernel_pid == b->kernel_pid && a->start_time == b->start_time &&
	       a->exec_id == b->exec_id;
}
