/*
 * Follows the waits of a target's threads, for wall mode.
 *
 * When a thread leaves its CPU, only the time is noted, in its thread_entry. When it runs again and
 * the wait has crossed an instant of the grid, the wait is sent with its stack. The stack can be
 * copied only in the thread's own context, which the sched_exit_tp tracepoint gives on resume. On
 * kernels without it, every switch-out copies the stack to a wait buffer, in case it is needed.
 */
#pragma once

#include "bpf/task.bpf.h"
#include "bpf/timer.bpf.h"

#define WAIT_BUFFER_PROBES 16

static __always_inline __u32 index_of(struct thread_entry *thread)
{
	return ((__u64)thread - (__u64)shared.threads) / sizeof(*thread);
}

static __always_inline struct thread_entry *find_thread(struct task_struct *task)
{
	__u64 key = (__u64)task;
	__u32 *index = bpf_map_lookup_elem(&thread_of_task, &key);
	return index ? &shared.threads[*index & (MAX_THREADS - 1)] : NULL;
}

static __always_inline struct user_entry *user_at(__u32 index)
{
	return &shared.users[index & (MAX_USERS - 1)];
}

static __always_inline struct thread_entry *add_thread(struct task_struct *task,
						       struct target_entry *target)
{
	__u64 key = (__u64)task;
	__u32 index, user_index = target->user_index;
	struct user_entry *user = user_at(user_index);
	if (user->n_threads >= user->max_threads)
		return NULL;
	if (bpf_map_pop_elem(&free_threads, &index)) {
		if (shared.n_threads_used >= MAX_THREADS)
			return NULL;
		index = __sync_fetch_and_add(&shared.n_threads_used, 1);
		if (index >= MAX_THREADS)
			return NULL;
	}
	if (bpf_map_update_elem(&thread_of_task, &key, &index, BPF_NOEXIST)) {
		bpf_map_push_elem(&free_threads, &index, 0);
		return find_thread(task);
	}
	struct thread_entry *thread = &shared.threads[index & (MAX_THREADS - 1)];
	thread->wait_buffer = index;
	thread->user_index = user_index;
	__sync_fetch_and_add(&user->n_threads, 1);
	return thread;
}

static __always_inline void remove_thread(struct task_struct *task)
{
	struct thread_entry *thread = find_thread(task);
	__u64 key = (__u64)task;
	if (!thread)
		return;
	__u32 index = index_of(thread);
	thread->wait_epoch = 0;
	if (bpf_map_delete_elem(&thread_of_task, &key))
		return;
	__sync_fetch_and_add(&user_at(thread->user_index)->n_threads, -1);
	bpf_map_push_elem(&free_threads, &index, 0);
}

static __always_inline void start_following(struct thread_entry *thread, struct task_struct *task,
					    struct target_entry *target, __u64 off_since_ns)
{
	thread->off_since_ns = off_since_ns;
	thread->memo = (struct thread_memo){ 0 };
	thread->tid = inner_tid_of(task);
	thread->daemon_tid = daemon_tid_of(task);
	STORE_RELEASE(thread->wait_epoch, target->wait_epoch);
}

static __always_inline __u64 run_delay_of(struct task_struct *task)
{
	return bpf_core_field_exists(task->sched_info.run_delay) ? task->sched_info.run_delay : 0;
}

static __always_inline __u64 *owner_of_buffer(__u32 index)
{
	return &shared.wait_buffer_owners[index & (MAX_WAIT_BUFFERS - 1)];
}

static __always_inline void put_stack_aside(struct task_struct *task, struct target_entry *target,
					    struct thread_entry *thread)
{
	__u64 owner = index_of(thread) + 1;
	__u32 index, tries = 0;
	/* The thread's previous buffer is tried first, as it may still be in the CPU's cache. */
	do {
		if (tries == WAIT_BUFFER_PROBES)
			return;
		index = (thread->wait_buffer + tries++) % n_wait_buffers;
	} while (__sync_val_compare_and_swap(owner_of_buffer(index), WAIT_BUFFER_FREE, owner));

	thread->wait_buffer = index;
	struct wait_buffer *buffer = bpf_map_lookup_elem(&wait_buffers, &index);
	if (!buffer)
		return;
	buffer->head.time_ns = thread->off_since_ns;
	take_user_state(task, target, thread->tid, &thread->memo, true, &buffer->head,
			buffer->bytes, WAIT_BUFFER_COPY_MAX, &buffer->search);
}

/* Returns the time, or 0 if the task is not followed and the clock was not read. */
static __always_inline __u64 begin_wait(struct task_struct *task, bool preempted)
{
	struct target_entry *target = target_of(task);
	if (!target || !target->wait_epoch || (task->flags & PF_EXITING))
		return 0;
	__u64 period_ns = target->period_ns;
	struct thread_entry *thread = find_thread(task) ?: add_thread(task, target);
	if (!thread) {
		__sync_fetch_and_add(&target->n_unfollowed_waits, 1);
		return 0;
	}
	if (thread->wait_epoch != target->wait_epoch)
		start_following(thread, task, target, 0);
	thread->preempted = preempted || task->__state == TASK_RUNNING;
	thread->run_delay_ns = run_delay_of(task);
	__u64 now = bpf_ktime_get_ns();
	STORE_RELEASE(thread->off_since_ns, grid_time(now, period_ns));
	if (n_wait_buffers)
		put_stack_aside(task, target, thread);
	return now;
}

static __always_inline struct thread_entry *followed_thread(struct task_struct *task,
							    struct target_entry *target)
{
	struct thread_entry *thread = target && target->wait_epoch ? find_thread(task) : NULL;
	return thread && thread->wait_epoch == target->wait_epoch ? thread : NULL;
}

/* The entry of a target's thread that is in a wait, or NULL. */
static __always_inline struct thread_entry *waiting_thread(struct task_struct *task,
							   struct target_entry *target)
{
	struct thread_entry *thread = followed_thread(task, target);
	return thread && thread->off_since_ns ? thread : NULL;
}

/* The daemon has given out a long wait as blocked so far, so it must hear at once of its end. */
static __always_inline void note_wakeup(struct task_struct *task)
{
	struct target_entry *target = target_of_pid_alone(task);
	struct thread_entry *thread = waiting_thread(task, target);
	if (!thread || thread->reported_since_ns != thread->off_since_ns)
		return;
	__u64 period_ns = target->period_ns;
	send_bare(target, &(struct record){ .kind = RECORD_WOKEN,
					    .target_id = target->id,
					    .tid = thread->tid,
					    .period_ns = period_ns,
					    .from_ns = tick_after(bpf_ktime_get_ns(), period_ns),
					    .to_ns = ~0ULL });
}

/* Returns whether the wait crossed a tick. */
static __always_inline bool describe_wait(struct target_entry *target, struct thread_entry *thread,
					  __u64 now, __u64 run_delay_ns, struct record *record)
{
	__u64 period_ns = target->period_ns, from_ns = tick_after(thread->off_since_ns, period_ns);
	if (now < from_ns)
		return false;
	*record = (struct record){
		.kind = RECORD_WAIT,
		.target_id = target->id,
		.tid = thread->tid,
		.period_ns = period_ns,
		.from_ns = from_ns,
		.to_ns = tick_after(grid_time(now, period_ns), period_ns),
	};
	__u64 runnable_for = run_delay_ns - thread->run_delay_ns;
	record->runnable_ns = thread->preempted ? 0 : tick_after(now - runnable_for, period_ns);
	return record->from_ns < record->to_ns;
}

static __always_inline void end_wait_on_resume(void *context, struct task_struct *task)
{
	struct target_entry *target = target_of_pid_alone(task);
	struct thread_entry *thread = waiting_thread(task, target);
	struct record record;
	if (!thread)
		return;
	__u64 now = bpf_ktime_get_ns();
	if (describe_wait(target, thread, now, run_delay_of(task), &record)) {
		if (thread->reported_since_ns == thread->off_since_ns)
			send_bare(target, &record);
		else
			send_current(context, task, target, &record, &thread->memo, now,
				     SCRATCH_RESUME);
	}
	/* This comes last: the daemon takes it to mean that the wait's record is in the ring. */
	STORE_RELEASE(thread->off_since_ns, 0);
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
	struct thread_entry *thread = waiting_thread(task, target);
	struct record record;
	if (!thread)
		return;

	__u32 index = thread->wait_buffer;
	__u64 owner = index_of(thread) + 1, now = known_time ?: bpf_ktime_get_ns();
	bool owned = __sync_val_compare_and_swap(owner_of_buffer(index), owner, WAIT_BUFFER_BUSY) ==
		     owner;
	if (describe_wait(target, thread, now, run_delay_at_switch_in(task), &record)) {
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
		STORE_RELEASE(*owner_of_buffer(index), WAIT_BUFFER_FREE);
	STORE_RELEASE(thread->off_since_ns, 0);
}
