// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The BPF programs. Those that sample return at once for a task that is not a target's. */
#include "bpf/breakpoints.bpf.h"
#include "bpf/death.bpf.h"
#include "bpf/wakeups.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

SEC("perf_event")
int on_tick(void *context)
{
	struct cpu_state *cpu = this_cpu();
	struct tick tick = read_tick(context, cpu);
	__u64 now = tick.now_ns, previous_ns = tick_advance(&cpu->ticks, &tick);

	struct task_struct *task = bpf_get_current_task_btf();
	struct target_entry *target = target_of(task);
	if (!target || (task->flags & PF_EXITING))
		return 0;
	__u64 period_ns = target->period_ns;
	if (!period_ns || !tick_is_first_in_slot(&tick, previous_ns, period_ns))
		return 0;
	struct thread_entry *thread = followed_thread(task, target);
	struct thread_memo blank = { 0 };
	/* The thread is in the middle of resuming, and its wait must reach the ring first. */
	if (thread && thread->n_switches != count_switches(task)) {
		thread->n_switches = count_switches(task);
		return 0;
	}
	struct record record = {
		.kind = RECORD_RUNNING,
		.target_id = target->id,
		.tid = thread ? thread->tid : inner_tid_of(task),
		.period_ns = period_ns,
		.from_ns = now - now % period_ns,
		.to_ns = tick_after(now, period_ns),
	};
	tick.steal_ns = steal_time_of(task);
	__u64 stolen_from_ns = tick_claim_steal(&cpu->ticks, &tick, previous_ns, period_ns);
	if (stolen_from_ns) {
		if (!target->wait_epoch)
			return 0;
		record.kind = RECORD_WAIT;
		record.from_ns = stolen_from_ns;
	}
	send_current(context, task, target, &record, thread ? &thread->memo : &blank, now,
		     SCRATCH_TICK);
	if (thread)
		STORE_RELEASE(thread->seen_ns, now);
	return 0;
}

/* Only a result of 1 counts against the number of traps that the daemon has allowed. */
SEC("perf_event")
int on_allocation(void *context)
{
	take_hit(context, BREAKPOINT_FOR_ALLOCATIONS);
	return 1;
}

SEC("perf_event")
int on_throw(void *context)
{
	take_hit(context, BREAKPOINT_FOR_THROWS);
	return 1;
}

SEC("tp_btf/signal_deliver")
int on_signal(__u64 *arguments)
{
	take_crash(arguments, (__u32)arguments[0], (void *)arguments[1], (void *)arguments[2]);
	return 0;
}

/* This is attached to nothing: the daemon runs it. */
SEC("raw_tp")
int find_wakeups(__u64 *arguments)
{
	__u64 count = arguments[0];
#pragma nounroll
	for (__u64 i = 0; i < MAX_WAKEUP_QUERIES; i++) {
		/* As in daemon_tid_of(), the two limits must stay apart. */
		OPAQUE(count);
		if (i >= count)
			break;
		answer_wakeup_query(i);
	}
	return 0;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
	__u64 now = put_stack_aside((struct task_struct *)arguments[1]);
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
	remove_thread(task);
	struct target_entry *target = target_of(task);
	if (!target || !target->period_ns)
		return 0;
	note_exit(task, target);
	__u64 period_ns = target->period_ns;
	struct record record = {
		.kind = RECORD_THREAD_EXIT,
		.target_id = target->id,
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
	remove_thread(task);
	if (target && !is_process_of(task, target))
		send_urgent(&(struct record){ .kind = RECORD_EXEC, .target_id = target->id });
	return 0;
}

static __always_inline void send_candidate(struct task_struct *task)
{
	struct record record = { .kind = RECORD_CANDIDATE,
				 .tid = daemon_tid_of(task->group_leader) };
	if (record.tid)
		send_urgent(&record);
}

/*
 * Every runtime starts a thread as it comes up, however late its host loaded it. A process is
 * reported again only if it has mapped more code. That goes for targets too, since a process can
 * load a second runtime.
 */
SEC("tp_btf/sched_process_fork")
int on_new_task(__u64 *arguments)
{
	struct task_struct *parent = (struct task_struct *)arguments[0];
	struct task_struct *child = (struct task_struct *)arguments[1];
	__u32 pid = parent->tgid;
	if (child->tgid != pid)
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

/* The iterator's task, unless it is exiting or belongs to another process than the wanted one. */
static __always_inline struct task_struct *visited_task(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	if (!task || (task->flags & PF_EXITING))
		return NULL;
	if (shared.iterator_pid && daemon_tid_of(task->group_leader) != shared.iterator_pid)
		return NULL;
	return task;
}

/*
 * Iterators can be preempted, so they cannot use the per-CPU scratch. A whole snapshot may not fit
 * on the stack, so its registers take the place of the rest once that is written.
 */
static __always_inline void write_snapshot(struct bpf_iter__task *context, struct task_struct *task,
					   struct thread_entry *thread)
{
	union {
		struct thread_summary summary;
		struct registers registers;
	} part = { .summary = {
			   .identity = { task->group_leader->start_time, task->self_exec_id,
					 task->tgid },
			   .stack_top = stack_top_of(task, 0),
			   .tid = inner_tid_of(task),
			   .thread_index = MAX_THREADS,
			   .runnable = task->__state == TASK_RUNNING,
		   } };
	struct thread_summary *summary = &part.summary;
	if (thread) {
		summary->thread_index = index_of(thread);
		summary->preempted = was_preempted(task, thread);
		summary->left_ns = earliest_departure(task, thread, bpf_ktime_get_ns());
	}
	BPF_CORE_READ_STR_INTO(&summary->comm, task, comm);
	if (!is_on_cpu(task))
		summary->n_kernel_frames = frames_in(bpf_get_task_stack(
			task, summary->kernel_frames, sizeof(summary->kernel_frames), 0));
	bpf_seq_write(context->meta->seq, summary, sizeof(*summary));
	read_registers(task, &part.registers);
	bpf_seq_write(context->meta->seq, &part.registers, sizeof(part.registers));
}

SEC("iter/task")
int list_threads(struct bpf_iter__task *context)
{
	struct task_struct *task = visited_task(context);
	if (task)
		write_snapshot(context, task, NULL);
	return 0;
}

/* Gives an entry to each thread that has not resumed since its target's waits became wanted. */
SEC("iter/task")
int follow_threads(struct bpf_iter__task *context)
{
	struct task_struct *task = visited_task(context);
	struct target_entry *target = task ? target_of(task) : NULL;
	if (!task || !target || !target->wait_epoch)
		return 0;
	bool is_waiting = !is_on_cpu(task);
	__u64 seen_ns = is_waiting ? target->waits_since_ns : bpf_ktime_get_ns();
	start_following(task, target, seen_ns > task->start_time ? seen_ns : task->start_time,
			run_delay_of(task), is_waiting);
	/* It may have exited in the meantime. */
	if (task->flags & PF_EXITING)
		remove_thread(task);
	return 0;
}

SEC("iter/task")
int snapshot_waits(struct bpf_iter__task *context)
{
	struct task_struct *task = visited_task(context);
	if (!task)
		return 0;
	struct thread_entry *thread = followed_thread(task, target_of(task));
	if (!thread || !thread->snapshot_wanted)
		return 0;
	/* A thread on a CPU that has no timer is seen only here. */
	__u64 seen_ns = thread->seen_ns;
	if (!is_on_cpu(task))
		write_snapshot(context, task, thread);
	else if (thread->n_switches == count_switches(task))
		__sync_val_compare_and_swap(&thread->seen_ns, seen_ns, bpf_ktime_get_ns());
	return 0;
}
