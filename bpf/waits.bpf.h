/*
 * Wall mode. Every switch of a target's thread only notes the time in its slot; a stack is sent
 * for a wait that crossed a tick, when it ends. Where the kernel cannot tell us of that in the
 * thread's own context, the stack is put aside at every switch-out instead.
 */
#pragma once

#include "bpf/task.bpf.h"

#define TICK_DELAY_MAX_NS 250000
#define WAIT_BUFFER_PROBES 16

static __always_inline __u32 index_of(struct thread_slot *slot)
{
	return ((__u64)slot - (__u64)shared.threads) / sizeof(*slot);
}

static __always_inline struct thread_slot *find_slot(struct task_struct *task)
{
	__u64 key = (__u64)task;
	__u32 *index = bpf_map_lookup_elem(&slot_of_task, &key);
	return index ? &shared.threads[*index & (MAX_THREADS - 1)] : NULL;
}

static __always_inline struct thread_slot *add_slot(struct task_struct *task)
{
	__u64 key = (__u64)task;
	__u32 index;
	if (bpf_map_pop_elem(&free_slots, &index)) {
		if (shared.n_slots_used >= MAX_THREADS)
			return NULL;
		index = __sync_fetch_and_add(&shared.n_slots_used, 1);
		if (index >= MAX_THREADS)
			return NULL;
	}
	if (bpf_map_update_elem(&slot_of_task, &key, &index, BPF_NOEXIST)) {
		bpf_map_push_elem(&free_slots, &index, 0);
		return find_slot(task);
	}
	struct thread_slot *slot = &shared.threads[index & (MAX_THREADS - 1)];
	slot->wait_buffer = index;
	return slot;
}

static __always_inline void remove_slot(struct task_struct *task)
{
	struct thread_slot *slot = find_slot(task);
	__u64 key = (__u64)task;
	if (!slot)
		return;
	__u32 index = index_of(slot);
	slot->wall_ticket = 0;
	if (!bpf_map_delete_elem(&slot_of_task, &key))
		bpf_map_push_elem(&free_slots, &index, 0);
}

static __always_inline void adopt_slot(struct thread_slot *slot, struct task_struct *task,
				       struct target_entry *target, __u64 off_since_ns)
{
	slot->off_since_ns = off_since_ns;
	slot->memo = (struct thread_memo){ 0 };
	slot->tid = inner_tid_of(task);
	slot->daemon_tid = daemon_tid_of(task);
	slot->wall_ticket = target->wall_ticket;
}

static __always_inline __u64 run_delay_of(struct task_struct *task)
{
	return bpf_core_field_exists(task->sched_info.run_delay) ? task->sched_info.run_delay : 0;
}

/*
 * A timer fires some microseconds after its instant. Until it has, this CPU counts as still before
 * the instant, so that each tick finds a thread either running or waiting: never both, or neither.
 */
static __always_inline __u64 grid_time(__u64 now, __u64 period_ns)
{
	__u64 instant = now - now % period_ns;
	if (now - instant < TICK_DELAY_MAX_NS && this_cpu()->last_tick_ns < instant)
		return instant - 1;
	return now;
}

static __always_inline __u64 *owner_of_buffer(__u32 index)
{
	return &shared.wait_buffer_owners[index & (MAX_WAIT_BUFFERS - 1)];
}

static __always_inline void put_stack_aside(struct task_struct *task, struct target_entry *target,
					    struct thread_slot *slot)
{
	__u64 owner = index_of(slot) + 1;
	__u32 index, tries = 0;
	/* Its last buffer first, which is still in the cache. */
	do {
		if (tries == WAIT_BUFFER_PROBES)
			return;
		index = (slot->wait_buffer + tries++) % n_wait_buffers;
	} while (__sync_val_compare_and_swap(owner_of_buffer(index), WAIT_BUFFER_FREE, owner));

	slot->wait_buffer = index;
	struct wait_buffer *buffer = bpf_map_lookup_elem(&wait_buffers, &index);
	if (!buffer)
		return;
	buffer->head.time_ns = slot->off_since_ns;
	take_user_state(task, target, slot->tid, &slot->memo, &buffer->head, buffer->bytes,
			WAIT_BUFFER_COPY_MAX);
}

/* Returns the time, or 0 if it had no need to read the clock. */
static __always_inline __u64 begin_wait(struct task_struct *task, bool preempted)
{
	struct target_entry *target = target_of(task);
	if (!target || !target->wall_ticket || (task->flags & PF_EXITING))
		return 0;
	__u64 period_ns = target->period_ns;
	struct thread_slot *slot = find_slot(task) ?: add_slot(task);
	if (!slot) {
		__sync_fetch_and_add(&target->n_unfollowed_waits, 1);
		return 0;
	}
	if (slot->wall_ticket != target->wall_ticket)
		adopt_slot(slot, task, target, 0);
	slot->preempted = preempted || task->__state == TASK_RUNNING;
	slot->run_delay_ns = run_delay_of(task);
	__u64 now = bpf_ktime_get_ns();
	slot->off_since_ns = grid_time(now, period_ns);
	if (n_wait_buffers)
		put_stack_aside(task, target, slot);
	return now;
}

static __always_inline struct thread_slot *current_slot(struct task_struct *task,
							struct target_entry *target)
{
	struct thread_slot *slot = target && target->wall_ticket ? find_slot(task) : NULL;
	return slot && slot->wall_ticket == target->wall_ticket ? slot : NULL;
}

/* The slot of a target's thread that is in a wait, or NULL. */
static __always_inline struct thread_slot *waiting_slot(struct task_struct *task,
							struct target_entry *target)
{
	struct thread_slot *slot = current_slot(task, target);
	return slot && slot->off_since_ns ? slot : NULL;
}

/* Returns whether the wait crossed a tick. */
static __always_inline bool describe_wait(struct target_entry *target, struct thread_slot *slot,
					  __u64 now, __u64 run_delay_ns, struct record *record)
{
	__u64 period_ns = target->period_ns, from_ns = tick_after(slot->off_since_ns, period_ns);
	if (now < from_ns)
		return false;
	*record = (struct record){
		.kind = RECORD_WAIT,
		.ticket = target->ticket,
		.tid = slot->tid,
		.period_ns = period_ns,
		.from_ns = from_ns,
		.to_ns = tick_after(grid_time(now, period_ns), period_ns),
	};
	__u64 runnable_for = run_delay_ns - slot->run_delay_ns;
	record->runnable_ns = slot->preempted ? 0 : tick_after(now - runnable_for, period_ns);
	return record->from_ns < record->to_ns;
}

static __always_inline void end_wait_on_resume(void *context, struct task_struct *task)
{
	struct target_entry *target = target_of_pid_alone(task);
	struct thread_slot *slot = waiting_slot(task, target);
	struct record record;
	if (!slot)
		return;
	__u64 now = bpf_ktime_get_ns();
	if (describe_wait(target, slot, now, run_delay_of(task), &record)) {
		if (slot->reported_since_ns == slot->off_since_ns)
			send_bare(target, &record);
		else
			send_current(context, task, target, &record, &slot->memo, now,
				     SCRATCH_RESUME);
	}
	/* Last: the daemon takes a clear slot to mean that the record is in the ring. */
	slot->off_since_ns = 0;
}

/* The scheduler adds the present delay to a task's total only after the switch. */
static __always_inline __u64 run_delay_at_switch_in(struct task_struct *task)
{
	if (!bpf_core_field_exists(task->sched_info.last_queued) ||
	    !bpf_core_field_exists(task->se.cfs_rq) || !task->sched_info.last_queued)
		return run_delay_of(task);
	__s64 queued_for = task->se.cfs_rq->rq->clock - task->sched_info.last_queued;
	return run_delay_of(task) + (queued_for > 0 ? queued_for : 0);
}

static __always_inline void end_wait_at_switch_in(struct task_struct *task, __u64 known_time)
{
	struct target_entry *target = target_of_pid_alone(task);
	struct thread_slot *slot = waiting_slot(task, target);
	struct record record;
	if (!slot)
		return;

	__u32 index = slot->wait_buffer;
	__u64 owner = index_of(slot) + 1, now = known_time ?: bpf_ktime_get_ns();
	bool owned = __sync_val_compare_and_swap(owner_of_buffer(index), owner, WAIT_BUFFER_BUSY) ==
		     owner;
	if (describe_wait(target, slot, now, run_delay_at_switch_in(task), &record)) {
		struct wait_buffer *buffer = bpf_map_lookup_elem(&wait_buffers, &index);
		if (!owned || !buffer) {
			send_bare(target, &record);
		} else if (ring_is_full()) {
			send_lost(target, &record);
		} else {
			struct stack_record *head = &buffer->head;
			head->record = record;
			head->n_kernel_frames = frames_in(bpf_get_task_stack(
				task, head->kernel_frames, sizeof(head->kernel_frames), 0));
			send_stack(target, head, WAIT_BUFFER_COPY_MAX);
			this_cpu()->capture_ns += bpf_ktime_get_ns() - now;
		}
	}
	if (owned)
		*owner_of_buffer(index) = WAIT_BUFFER_FREE;
	slot->off_since_ns = 0;
}
