/*
 * Finds the threads whose long waits have turned into waits for a CPU. The daemon has given out
 * such a wait as blocked so far, and asks once a cycle: a hook on wake-ups would cost every
 * process.
 */
#pragma once

#include "bpf/waits.bpf.h"

/* The scheduler has a clock of its own. The caller's CPU has read it just now. */
static __always_inline __u64 time_in_queue(struct task_struct *task, struct thread_entry *thread)
{
	struct task_struct *caller = (struct task_struct *)bpf_get_current_task();
	if (!bpf_core_field_exists(task->sched_info.last_queued) ||
	    !bpf_core_field_exists(task->se.cfs_rq))
		return 0;
	__u64 queued_ns = BPF_CORE_READ(task, sched_info.last_queued);
	__s64 present_ns = queued_ns ? BPF_CORE_READ(caller, se.cfs_rq, rq, clock) - queued_ns : 0;
	/* A move to another CPU's queue adds the time so far to the thread's total. */
	return delay_since_resumption(thread, BPF_CORE_READ(task, sched_info.run_delay)) +
	       (present_ns > 0 ? present_ns : 0);
}

/* It is global for the same reason as find_delta(). */
__noinline int answer_wakeup_query(__u64 number)
{
	__u64 *query = &shared.wakeup_queries[PROBE_MASK(number, MAX_WAKEUP_QUERIES - 1)];
	__u64 index = PROBE_MASK(*query, MAX_THREADS - 1);
	struct task_struct *task = (struct task_struct *)shared.thread_tasks[index];
	*query = 0;
	if (BPF_CORE_READ(task, __state) == TASK_RUNNING && !is_on_cpu(task))
		*query = bpf_ktime_get_ns() - time_in_queue(task, thread_at(index));
	return 0;
}
