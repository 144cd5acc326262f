/*
 * Follows the waits of a target's threads, for wall mode.
 *
 * Each hook costs every process on the host, so there is only one, where a wait ends. A thread is
 * seen when it resumes and at each tick that finds it running. If an instant of the grid passes
 * without that, the thread was waiting, and the wait is sent with its stack when the thread
 * resumes.
 *
 * The stack can be copied only in the thread's own context, which the sched_exit_tp tracepoint
 * gives. On kernels without it, every switch-out copies the stack to a wait buffer, in case it is
 * needed.
 */
#pragma once

#include "bpf/threads.bpf.h"
#include "bpf/timer.bpf.h"

#define WAIT_BUFFER_PROBES 16
/* The kernel bills a running thread at the scheduler's ticks, which may be this far apart. */
#define UNBILLED_MAX_NS 10000000

static __always_inline __u64 run_delay_of(struct task_struct *task)
{
	return bpf_core_field_exists(task->sched_info.run_delay) ? task->sched_info.run_delay : 0;
}

static __always_inline __u64 delay_since_resumption(struct thread_entry *thread, __u64 run_delay_ns)
{
	__u32 delay = (run_delay_ns >> COARSE_TIME_SHIFT) - thread->run_delay;
	return (__u64)delay << COARSE_TIME_SHIFT;
}

/* The kernel counts a switch as the thread leaves its CPU. */
static __always_inline __u8 count_switches(struct task_struct *task)
{
	return task->nvcsw + task->nivcsw;
}

static __always_inline bool was_preempted(struct task_struct *task, struct thread_entry *thread)
{
	return (__u8)task->nivcsw != thread->n_preemptions;
}

static __always_inline __u32 off_cpu_clock(struct task_struct *task, __u64 now)
{
	return (now - task->se.sum_exec_runtime) >> COARSE_TIME_SHIFT;
}

static __always_inline void note_resumption(struct thread_entry *thread, struct task_struct *task,
					    __u64 now, __u64 run_delay_ns)
{
	thread->off_cpu_clock = off_cpu_clock(task, now);
	thread->run_delay = run_delay_ns >> COARSE_TIME_SHIFT;
	thread->n_preemptions = task->nivcsw;
}

/*
 * A time before which the thread cannot have left its CPU. Ticks can fail to come, as when the
 * timers restart, and the CPU time that the kernel has billed keeps those slots out of a wait.
 */
static __always_inline __u64 earliest_departure(struct task_struct *task,
						struct thread_entry *thread, __u64 now)
{
	__u32 off_cpu = off_cpu_clock(task, now + TICK_DELAY_MAX_NS) - thread->off_cpu_clock;
	__u64 off_cpu_ns = (__u64)off_cpu << COARSE_TIME_SHIFT, seen_ns = thread->seen_ns;
	return seen_ns + off_cpu_ns < now ? now - off_cpu_ns : seen_ns;
}

/* Gives the task an entry for its target's epoch, unless it has one. NULL if there is no room. */
static __always_inline struct thread_entry *start_following(struct task_struct *task,
							    struct target_entry *target,
							    __u64 seen_ns, __u64 run_delay_ns,
							    bool is_waiting)
{
	struct thread_entry *thread = find_thread(task) ?: add_thread(task, target);
	if (!thread) {
		__sync_fetch_and_add(&target->n_unfollowed_waits, 1);
		return NULL;
	}
	if (thread->wait_epoch == target->wait_epoch)
		return thread;
	note_resumption(thread, task, is_waiting ? seen_ns : seen_ns - UNBILLED_MAX_NS,
			run_delay_ns);
	thread->n_preemptions -= is_waiting && task->__state == TASK_RUNNING;
	thread->n_switches = count_switches(task) - is_waiting;
	thread->seen_ns = seen_ns;
	thread->reported_since_ns = 0;
	thread->memo = (struct thread_memo){ 0 };
	thread->tid = inner_tid_of(task);
	thread->daemon_tid = daemon_tid_of(task);
	STORE_RELEASE(thread->wait_epoch, target->wait_epoch);
	return thread;
}

/* A thread that is exiting may have lost its memory, and one that has called exec has another's. */
static __always_inline bool has_stack_in(struct task_struct *task, struct target_entry *target)
{
	return is_process_of(task, target) && !(task->flags & PF_EXITING);
}

/* The entry of a task that comes to a CPU. NULL if it is not followed, or only from now on. */
static __always_inline struct thread_entry *
arriving_thread(struct task_struct *task, struct target_entry *target, __u64 run_delay_ns)
{
	struct thread_entry *thread = followed_thread(task, target);
	if (!thread && has_stack_in(task, target))
		start_following(task, target, grid_time(bpf_ktime_get_ns(), target->period_ns),
				run_delay_ns, false);
	return thread;
}

/* Returns whether the wait crossed a tick. */
static __always_inline bool describe_wait(struct task_struct *task, struct target_entry *target,
					  struct thread_entry *thread, __u64 now,
					  __u64 run_delay_ns, struct record *record)
{
	__u64 period_ns = target->period_ns, since_ns = thread->seen_ns;
	if (now < tick_after(since_ns, period_ns) || !has_stack_in(task, target))
		return false;
	/* Only a wait that the daemon has reported lasts long enough for the clock to wrap. */
	if (thread->reported_since_ns != since_ns)
		since_ns = earliest_departure(task, thread, now);
	*record = (struct record){
		.kind = RECORD_WAIT,
		.target_id = target->id,
		.tid = thread->tid,
		.period_ns = period_ns,
		.from_ns = tick_after(since_ns, period_ns),
		.to_ns = tick_after(grid_time(now, period_ns), period_ns),
	};
	if (!was_preempted(task, thread))
		record->runnable_ns =
			tick_after(now - delay_since_resumption(thread, run_delay_ns), period_ns);
	return record->from_ns < record->to_ns;
}

/* `record` is as describe_wait() left it, and is in the ring if it is to be sent. */
static __always_inline void end_wait(struct thread_entry *thread, struct task_struct *task,
				     __u64 now, __u64 run_delay_ns, const struct record *record)
{
	/* While this CPU's timer has yet to fire, the thread counts as seen before that tick. */
	bool awaits_tick = record->to_ns && record->to_ns <= now;
	note_resumption(thread, task, now, run_delay_ns);
	STORE_RELEASE(thread->seen_ns, awaits_tick ? record->to_ns - 1 : now);
	thread->n_switches = count_switches(task);
}

static __always_inline void end_wait_on_resume(void *context, struct task_struct *task)
{
	struct target_entry *target = target_of_pid_alone(task);
	if (!target || !target->wait_epoch)
		return;
	__u64 run_delay_ns = run_delay_of(task);
	struct thread_entry *thread = arriving_thread(task, target, run_delay_ns);
	if (!thread)
		return;
	struct record record = { 0 };
	__u64 now = bpf_ktime_get_ns();
	if (describe_wait(task, target, thread, now, run_delay_ns, &record)) {
		if (thread->reported_since_ns == thread->seen_ns)
			send_bare(target, &record);
		else
			send_current(context, task, target, &record, &thread->memo, now,
				     SCRATCH_RESUME);
	}
	end_wait(thread, task, now, run_delay_ns, &record);
}

static __always_inline __u64 *owner_of_buffer(__u32 index)
{
	return &shared.wait_buffer_owners[index & (MAX_WAIT_BUFFERS - 1)];
}

/* Returns the time, or 0 if the task is not followed and the clock was not read. */
static __always_inline __u64 put_stack_aside(struct task_struct *task)
{
	struct target_entry *target = target_of(task);
	struct thread_entry *thread = followed_thread(task, target);
	if (!thread || (task->flags & PF_EXITING))
		return 0;
	__u64 owner = index_of(thread) + 1;
	__u32 index, tries = 0;
	/* The thread's previous buffer is tried first, as it may still be in the CPU's cache. */
	do {
		if (tries == WAIT_BUFFER_PROBES)
			return 0;
		index = (thread->wait_buffer + tries++) % n_wait_buffers;
	} while (__sync_val_compare_and_swap(owner_of_buffer(index), WAIT_BUFFER_FREE, owner));

	thread->wait_buffer = index;
	struct wait_buffer *buffer = bpf_map_lookup_elem(&wait_buffers, &index);
	if (!buffer)
		return 0;
	__u64 now = buffer->head.time_ns = bpf_ktime_get_ns();
	take_user_state(task, target, thread->tid, &thread->memo, true, &buffer->head,
			buffer->bytes, WAIT_BUFFER_COPY_MAX, &buffer->search);
	return now;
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
	if (!target || !target->wait_epoch)
		return;
	__u64 run_delay_ns = run_delay_at_switch_in(task);
	struct thread_entry *thread = arriving_thread(task, target, run_delay_ns);
	if (!thread)
		return;

	struct record record = { 0 };
	__u32 index = thread->wait_buffer;
	__u64 owner = index_of(thread) + 1, now = known_time ?: bpf_ktime_get_ns();
	bool owned = __sync_val_compare_and_swap(owner_of_buffer(index), owner, WAIT_BUFFER_BUSY) ==
		     owner;
	if (describe_wait(task, target, thread, now, run_delay_ns, &record)) {
		struct wait_buffer *buffer = bpf_map_lookup_elem(&wait_buffers, &index);
		if (!owned || !buffer) {
			send_bare(target, &record);
		} else if (ring_is_full()) {
			send_lost(target, &record);
		} else {
			struct stack_record *head = &buffer->head;
			head->record = record;
			/* The daemon may have dropped its copy since this stack was taken. */
			if (now - head->time_ns > DELTA_BASE_LASTS_NS)
				forget_hashes(&record);
			head->n_kernel_frames = frames_in(bpf_get_task_stack(
				task, head->kernel_frames, sizeof(head->kernel_frames), 0));
			send_stack(target, head, WAIT_BUFFER_COPY_MAX);
			this_cpu()->capture_ns += bpf_ktime_get_ns() - now;
		}
	}
	if (owned)
		STORE_RELEASE(*owner_of_buffer(index), WAIT_BUFFER_FREE);
	end_wait(thread, task, now, run_delay_ns, &record);
}
