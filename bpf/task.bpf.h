/* Reading a task: who it is, its registers and its stack. */
#pragma once

#include "bpf/limits.bpf.h"
#include "bpf/new_code.bpf.h"
#include "bpf/requests.bpf.h"

#include ARCH_TASK_HEADER

/* Every context switch on the host comes here, so most are answered without the hash map. */
static __always_inline struct target_entry *target_of_pid_alone(struct task_struct *task)
{
	__u32 pid = task->tgid, hint = shared.target_hints[pid % N_PID_HINTS];
	if (!hint)
		return NULL;
	struct target_entry *target = &shared.targets[PROBE_MASK(hint - 1, MAX_TARGETS - 1)];
	if (hint != SEVERAL_TARGETS)
		return target->identity.kernel_pid == pid ? target : NULL;
	__u32 *index = bpf_map_lookup_elem(&target_of_pid, &pid);
	return index ? &shared.targets[*index & (MAX_TARGETS - 1)] : NULL;
}

/* For a target with the task's pid. */
static __always_inline bool is_process_of(struct task_struct *task, struct target_entry *target)
{
	return target->identity.exec_id == task->self_exec_id &&
	       target->identity.start_time == task->group_leader->start_time;
}

static __always_inline struct target_entry *target_of(struct task_struct *task)
{
	struct target_entry *target = target_of_pid_alone(task);
	return target && is_process_of(task, target) ? target : NULL;
}

static __always_inline struct upid *pid_at_level(struct pid *pid, __u32 level)
{
	return (void *)pid + bpf_core_field_offset(pid->numbers) +
	       level * bpf_core_type_size(struct upid);
}

static __always_inline __u32 inner_tid_of(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *upid = pid_at_level(pid, BPF_CORE_READ(pid, level));
	return BPF_CORE_READ(upid, nr);
}

/* 0 for a task that the daemon's pid namespace cannot see. */
static __noinline __u32 daemon_tid_of(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	__u32 depth = BPF_CORE_READ(pid, level);
#pragma nounroll
	for (__u32 level = 0; level <= MAX_PID_NAMESPACE_DEPTH; level++) {
		/* clang 19 would merge the two limits into one, and Linux 6.1 would then see no
		 * bound. */
		OPAQUE(depth);
		if (level > depth)
			break;
		struct upid *upid = pid_at_level(pid, level);
		if (BPF_CORE_READ(upid, ns, ns.inum) == daemon_pid_namespace)
			return BPF_CORE_READ(upid, nr);
	}
	return 0;
}

/* The field's width differs between kernels. */
static __always_inline bool is_on_cpu(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

static __always_inline __u64 stack_top_of(struct task_struct *task, __u64 static_tls_bytes)
{
	return task->pid == task->tgid ? task->mm->start_stack
				       : thread_stack_top(task, static_tls_bytes);
}

/*
 * A page that was never written fails the whole read, so then the copy goes page by page, and may
 * run on to the end of the last one. The loop has no branch but its exit: with one more, the
 * verifier of Linux 6.12 tries a million paths and gives up.
 */
static __always_inline void copy_pages(__u8 *out, __u64 address, __u64 size, const __u32 limit)
{
	if (!size ||
	    !bpf_probe_read_user(out, PROBE_MASK(size - 1, limit - 1) + 1, (const void *)address))
		return;
	__u64 first_size = PROBE_MASK(~address, STACK_PAGE_BYTES - 1) + 1;
	bpf_probe_read_user(out, first_size, (const void *)address);
#pragma nounroll
	for (__u64 page = 0; page < limit; page += STACK_PAGE_BYTES) {
		__u64 offset = first_size + page;
		if (offset >= size)
			break;
		bpf_probe_read_user(out + PROBE_MASK(offset, limit - 1), STACK_PAGE_BYTES,
				    (const void *)(address + offset));
	}
}

/* It is global for the same reason as find_delta(). */
__noinline int read_clues(__u64 target_id, __u64 thread, __u64 tid, __u64 is_wait,
			  struct thread_clues *clues)
{
	const struct target_entry *target = &shared.targets[target_id & (MAX_TARGETS - 1)];
	if (clues)
		clue_probe_read(&target->probe.clues, target->watched_locks, NULL, thread, tid,
				is_wait, clues);
	return 0;
}

/* As a function of its own, this also leaves its callers the stack that read_request() needs. */
__noinline int read_thread(__u64 target_id, __u64 tid, struct thread_memo *memo,
			   struct stack_record *head, struct stack_words *room)
{
	const struct target_entry *target = &shared.targets[target_id & (MAX_TARGETS - 1)];
	if (memo && head && room &&
	    !thread_probe_reread(&target->probe, NULL, tid, memo, (__u8 *)room, &head->reading))
		thread_probe_read(&target->probe, NULL, head->registers.thread_pointer, tid, memo,
				  &head->reading);
	return 0;
}

/* For the current task only. `bytes` has room for `limit`, a power of two, and a page more. */
static __always_inline void take_user_state(struct task_struct *task, struct target_entry *target,
					    __u32 tid, struct thread_memo *memo, bool is_wait,
					    struct stack_record *head, __u8 *bytes,
					    const __u32 limit, struct request_search *search)
{
	read_registers(task, &head->registers);
	head->account = (struct cpu_account){ task->se.sum_exec_runtime / 1000,
					      task->nvcsw + task->nivcsw };
	bpf_get_current_comm(head->comm, sizeof(head->comm));
	read_thread(target->id, tid, memo, head, (struct stack_words *)bytes);
	read_clues(target->id, memo->thread, tid, is_wait, &head->clues);
	head->extent = stack_extent_of(head->registers.values[REGISTER_SP],
				       stack_top_of(task, target->static_tls_bytes), limit);
	copy_pages(bytes, head->extent.address[0], head->extent.size[0], limit);
	if (head->extent.size[1])
		copy_pages(bytes + limit / 2, head->extent.address[1], limit / 2, limit / 2);
	read_request((__u64)tid << 32 | target->id, memo->thread, head,
		     (const struct stack_words *)bytes, search);
}

static __always_inline __u32 frames_in(long n_bytes)
{
	return n_bytes > 0 ? n_bytes / sizeof(__u64) : 0;
}

/* Learning costs more than unwinding, so it is tried for one unknown wait in so many. */
#define UNKNOWN_WAITS_PER_LESSON 8

/* `context` is the tracepoint's arguments, which lie on the kernel stack of the current task. */
static __always_inline bool recognise_wait(void *context, struct task_struct *task,
					   struct wait_frames *waits, struct stack_record *head)
{
	__u64 size = (__u64)bpf_task_pt_regs(task) - (__u64)context;
	OPAQUE(size);
	waits->n_words = 0;
	if (size > sizeof(waits->words) || bpf_probe_read_kernel(waits->words, size, context))
		return false;
	waits->n_words = size / sizeof(__u64);
	for (int i = 0; i < N_KNOWN_WAITS; i++) {
		if (!wait_frames_match(waits, i))
			continue;
		__builtin_memcpy(head->kernel_frames, waits->known[i].frames,
				 sizeof(waits->known[i].frames));
		head->n_kernel_frames = waits->known[i].n_frames;
		return true;
	}
	return false;
}

static __always_inline void take_kernel_frames(void *context, struct task_struct *task,
					       struct scratch *scratch, enum scratch_user user)
{
	struct stack_record *head = &scratch->head;
	struct wait_frames *waits = &scratch->wait_frames;
	bool may_be_known = user == SCRATCH_RESUME && bpf_core_type_exists(struct orc_entry);
	if (may_be_known && recognise_wait(context, task, waits, head))
		return;
	head->n_kernel_frames = frames_in(
		bpf_get_stack(context, head->kernel_frames, sizeof(head->kernel_frames), 0));
	if (!may_be_known || waits->n_unknown++ % UNKNOWN_WAITS_PER_LESSON)
		return;
	__builtin_memcpy(waits->candidate.frames, head->kernel_frames,
			 sizeof(waits->candidate.frames));
	waits->candidate.n_frames = head->n_kernel_frames;
	wait_frames_learn(waits);
}

/* Gives `record` the current task's state and both its stacks. NULL if there is no room. */
static __always_inline struct stack_record *
take_current(void *context, struct task_struct *task, struct target_entry *target,
	     struct record *record, struct thread_memo *memo, __u64 now, enum scratch_user user)
{
	struct scratch *scratch = this_scratch(user);
	if (!scratch || ring_is_full())
		return NULL;
	struct stack_record *head = &scratch->head;
	head->record = *record;
	head->time_ns = now;
	take_kernel_frames(context, task, scratch, user);
	take_user_state(task, target, record->tid, memo, record->kind == RECORD_WAIT, head,
			scratch->bytes, STACK_COPY_MAX, &scratch->search);
	head->record.is_in_new_code =
		should_wake_for(target, head->registers.values[REGISTER_PC],
				stack_top_of(task, 0) - head->registers.values[REGISTER_SP], now);
	return head;
}

static __always_inline void send_current(void *context, struct task_struct *task,
					 struct target_entry *target, struct record *record,
					 struct thread_memo *memo, __u64 now,
					 enum scratch_user user)
{
	struct stack_record *head = take_current(context, task, target, record, memo, now, user);
	if (head)
		send_stack(target, head, STACK_COPY_MAX);
	else
		send_lost(target, record);
	update_limits(target->id, now);
	this_cpu()->capture_ns += bpf_ktime_get_ns() - now;
}
