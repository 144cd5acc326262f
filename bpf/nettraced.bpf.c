// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The programs. Each drops other processes' tasks before it does anything else. */
#include "bpf/steal.bpf.h"
#include "bpf/waits.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

SEC("perf_event")
int on_tick(void *context)
{
	struct cpu_state *cpu = this_cpu();
	__u64 now = bpf_ktime_get_ns(), previous_tick = cpu->last_tick_ns;
	cpu->last_tick_ns = now;
	cpu->n_ticks++;

	struct task_struct *task = bpf_get_current_task_btf();
	struct target_entry *target = target_of(task);
	if (!target || (task->flags & PF_EXITING))
		return 0;
	/* The timers run at the fastest rate of all; a target takes the first tick of each slot. */
	__u64 period_ns = target->period_ns;
	if (!period_ns || now - now % period_ns <= previous_tick)
		return 0;
	struct thread_slot *slot = current_slot(task, target);
	struct thread_memo blank = { 0 };
	/* It is only now resuming, and its wait must reach the ring first. */
	if (slot && slot->off_since_ns)
		return 0;
	struct record record = {
		.kind = RECORD_RUNNING,
		.ticket = target->ticket,
		.tid = slot ? slot->tid : inner_tid_of(task),
		.period_ns = period_ns,
		.from_ns = now - now % period_ns,
		.to_ns = tick_after(now, period_ns),
	};
	if (recast_if_stolen(context, task, previous_tick, now, &record) && !target->wall_ticket)
		return 0;
	send_current(context, task, target, &record, slot ? &slot->memo : &blank, now,
		     SCRATCH_TICK);
	return 0;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
	__u64 now = begin_wait((struct task_struct *)arguments[1], (bool)arguments[0]);
	if (n_wait_buffers)
		end_wait_at_switch_in((struct task_struct *)arguments[2], now);
	return 0;
}

SEC("tp_btf/sched_exit_tp")
int on_resume(__u64 *arguments)
{
	if ((bool)arguments[0])
		end_wait_on_resume(arguments, bpf_get_current_task_btf());
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit_task(__u64 *arguments)
{
	struct task_struct *task = (struct task_struct *)arguments[0];
	remove_slot(task);
	struct target_entry *target = target_of(task);
	if (!target || !target->period_ns)
		return 0;
	__u64 period_ns = target->period_ns;
	struct record record = {
		.kind = RECORD_THREAD_EXIT,
		.ticket = target->ticket,
		.tid = inner_tid_of(task),
		.period_ns = period_ns,
		.from_ns = tick_after(bpf_ktime_get_ns(), period_ns),
	};
	send_bare(target, &record);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *arguments)
{
	struct task_struct *task = (struct task_struct *)arguments[0];
	struct target_entry *target = target_of_pid_alone(task);
	if (target && !target_of(task))
		send_notice(&(struct record){ .kind = RECORD_EXEC, .ticket = target->ticket });
	return 0;
}

static __always_inline void send_candidate(struct task_struct *task)
{
	struct record record = { .kind = RECORD_CANDIDATE,
				 .tid = daemon_tid_of(task->group_leader) };
	if (record.tid)
		send_notice(&record);
}

/*
 * Every runtime starts a thread as it comes up, however late its host loaded it. A process is
 * worth another look only if it has mapped more code since the last one.
 */
SEC("tp_btf/sched_process_fork")
int on_new_task(__u64 *arguments)
{
	struct task_struct *parent = (struct task_struct *)arguments[0];
	struct task_struct *child = (struct task_struct *)arguments[1];
	__u32 pid = parent->tgid;
	if (child->tgid != pid || target_of(parent))
		return 0;
	__u64 code = parent->group_leader->start_time + (parent->self_exec_id << 40) +
		     parent->mm->exec_vm;
	__u64 *seen = bpf_map_lookup_elem(&examined, &pid);
	if (seen && *seen == code)
		return 0;
	bpf_map_update_elem(&examined, &pid, &code, BPF_ANY);
	send_candidate(parent);
	return 0;
}

/* A move between cgroups can take a process into or out of scope, and changes its labels. */
SEC("tp_btf/cgroup_attach_task")
int on_cgroup_move(__u64 *arguments)
{
	struct task_struct *task = (struct task_struct *)arguments[2];
	if (task->signal->nr_threads > 1)
		send_candidate(task);
	return 0;
}

/* Iterators can be preempted, so they cannot use the per-CPU scratch. */
static __always_inline void write_snapshot(struct bpf_iter__task *context, struct task_struct *task,
					   __u32 slot)
{
	struct thread_snapshot snapshot = {
		.identity = { task->group_leader->start_time, task->self_exec_id, task->tgid },
		.stack_top = stack_top_of(task, 0),
		.tid = inner_tid_of(task),
		.slot = slot,
		.runnable = task->__state == TASK_RUNNING,
	};
	read_registers(task, &snapshot.registers);
	if (!is_on_cpu(task))
		snapshot.n_kernel_frames = frames_in(bpf_get_task_stack(
			task, snapshot.kernel_frames, sizeof(snapshot.kernel_frames), 0));
	bpf_seq_write(context->meta->seq, &snapshot, sizeof(snapshot));
}

SEC("iter/task")
int list_threads(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	if (task && !(task->flags & PF_EXITING))
		write_snapshot(context, task, MAX_THREADS);
	return 0;
}

/* A thread that is off its CPU and has no slot has been waiting since before we began to look. */
SEC("iter/task")
int enrol_threads(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	if (!task || (task->flags & PF_EXITING) || is_on_cpu(task))
		return 0;
	struct target_entry *target = target_of(task);
	if (!target || !target->wall_ticket)
		return 0;
	struct thread_slot *slot = find_slot(task) ?: add_slot(task);
	if (!slot) {
		__sync_fetch_and_add(&target->n_unfollowed_waits, 1);
		return 0;
	}
	if (slot->wall_ticket != target->wall_ticket) {
		slot->preempted = task->__state == TASK_RUNNING;
		slot->run_delay_ns = run_delay_of(task);
		adopt_slot(slot, task, target,
			   target->wall_since_ns > task->start_time ? target->wall_since_ns
								    : task->start_time);
	}
	/* It may have woken, or even exited, in the meantime. */
	if (task->flags & PF_EXITING)
		remove_slot(task);
	else if (is_on_cpu(task))
		slot->off_since_ns = 0;
	return 0;
}

SEC("iter/task")
int snapshot_waits(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	if (!task)
		return 0;
	struct thread_slot *slot = waiting_slot(task, target_of(task));
	if (slot && slot->snapshot_wanted && !is_on_cpu(task))
		write_snapshot(context, task, index_of(slot));
	return 0;
}
