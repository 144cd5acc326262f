/*
 * While a hypervisor withholds a CPU, its timer waits, and then finds the thread just where it was
 * stopped. Such a tick is a wait for a CPU, over every instant that it missed, and not CPU time.
 */
#pragma once

#include "bpf/task.bpf.h"

#define LATE_TICK_NS 100000
/* The kernel counts steal time a little after the fact, so recent steal vouches for a late tick. */
#define STEAL_CREDIT_MAX_NS 50000000

/* 0 if it cannot be read. */
static __always_inline __u64 due_time_of(void *context)
{
	struct bpf_perf_event_data_kern *data = context;
	if (!bpf_core_field_exists(data->event->hw.hrtimer._softexpires))
		return 0;
	return BPF_CORE_READ(data, event, hw.hrtimer._softexpires);
}

/* Timers are late for other reasons too, so no more is claimed than the kernel has counted. */
static __always_inline bool claim_steal(struct task_struct *task, __u64 ns)
{
	if (!bpf_core_field_exists(task->se.cfs_rq) ||
	    !bpf_core_field_exists(task->se.cfs_rq->rq->prev_steal_time_rq))
		return false;
	struct cpu_state *cpu = this_cpu();
	__u64 stolen_ns = task->se.cfs_rq->rq->prev_steal_time_rq;
	if (stolen_ns <= cpu->steal_spent_ns)
		return false;
	if (stolen_ns - cpu->steal_spent_ns > STEAL_CREDIT_MAX_NS)
		cpu->steal_spent_ns = stolen_ns - STEAL_CREDIT_MAX_NS;
	cpu->steal_spent_ns += ns;
	return true;
}

/* Returns whether the running sample has become a wait. */
static __always_inline bool recast_if_stolen(void *context, struct task_struct *task,
					     __u64 previous_tick, __u64 now, struct record *record)
{
	__u64 due = due_time_of(context);
	if (!due || due + LATE_TICK_NS > now)
		return false;
	__u64 from_ns = due - due % record->period_ns;
	if (from_ns <= previous_tick)
		from_ns = tick_after(previous_tick, record->period_ns);
	if (!claim_steal(task, record->to_ns - from_ns))
		return false;
	record->kind = RECORD_WAIT;
	record->from_ns = from_ns;
	return true;
}
