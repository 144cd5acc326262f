/* Reads the state of this CPU's perf timer, and the kernel's count of steal time. */
#pragma once

#include "bpf/state.bpf.h"

/* The longest that a timer is taken to fire after its instant. */
#define TICK_DELAY_MAX_NS 250000

static __always_inline __u64 due_time_of(struct perf_event *timer)
{
	if (!bpf_core_field_exists(timer->hw.hrtimer._softexpires))
		return 0;
	return BPF_CORE_READ(timer, hw.hrtimer._softexpires);
}

/*
 * The first total is updated at every use of the scheduler's clock, but exists only with
 * CONFIG_PARAVIRT_TIME_ACCOUNTING. The second is the one in /proc/stat, updated at scheduler ticks.
 */
static __always_inline __u64 steal_time_of(struct task_struct *task)
{
	if (!bpf_core_field_exists(task->se.cfs_rq))
		return 0;
	if (bpf_core_field_exists(task->se.cfs_rq->rq->prev_steal_time_rq))
		return task->se.cfs_rq->rq->prev_steal_time_rq;
	if (bpf_core_field_exists(task->se.cfs_rq->rq->prev_steal_time))
		return task->se.cfs_rq->rq->prev_steal_time;
	return 0;
}

static __always_inline struct tick read_tick(void *context, struct cpu_state *cpu)
{
	struct bpf_perf_event_data_kern *data = context;
	struct perf_event *timer = BPF_CORE_READ(data, event);
	__u64 now = bpf_ktime_get_ns();
	cpu->timer = (__u64)timer;
	cpu->timer_period_ns = BPF_CORE_READ(timer, hw.sample_period);
	return (struct tick){ .now_ns = now,
			      .due_ns = due_time_of(timer) ?: now,
			      .timer_period_ns = cpu->timer_period_ns };
}

/*
 * A timer fires some microseconds after its instant. Until it has, this CPU counts as still before
 * the instant, so that each tick finds a thread either running or waiting: never both, or neither.
 */
static __always_inline __u64 grid_time(__u64 now, __u64 period_ns)
{
	struct cpu_state *cpu = this_cpu();
	__u64 instant = now - now % period_ns;
	if (now - instant >= TICK_DELAY_MAX_NS || cpu->ticks.last_tick_ns >= instant)
		return now;
	/* The timer may have fired while the CPU was idle, which only its next due time shows. */
	bool has_fired =
		due_time_of((struct perf_event *)cpu->timer) >= instant + cpu->timer_period_ns;
	return has_fired && cpu->timer ? now : instant - 1;
}
