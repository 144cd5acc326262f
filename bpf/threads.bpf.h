/* The table of the threads whose waits are followed. */
#pragma once

#include "bpf/task.bpf.h"

static __always_inline struct thread_entry *thread_at(__u32 index)
{
	return &shared.threads[PROBE_MASK(index, MAX_THREADS - 1)];
}

static __always_inline __u32 index_of(struct thread_entry *thread)
{
	return ((__u64)thread - (__u64)shared.threads) / sizeof(*thread);
}

static __always_inline struct user_entry *user_at(__u32 index)
{
	return &shared.users[index & (MAX_USERS - 1)];
}

/* A lookup in the hash map costs as much as all the rest of a hook, so a hint comes first. */
static __always_inline struct thread_entry *find_thread(struct task_struct *task)
{
	__u32 pid = task->pid;
	__u16 *hint = &shared.thread_hints[pid % N_PID_HINTS];
	struct thread_entry *thread = thread_at(*hint);
	if (thread->kernel_tid == pid)
		return thread;
	__u64 key = (__u64)task;
	__u32 *index = bpf_map_lookup_elem(&thread_of_task, &key);
	if (!index)
		return NULL;
	*hint = *index;
	return thread_at(*index);
}

static __always_inline struct thread_entry *followed_thread(struct task_struct *task,
							    struct target_entry *target)
{
	struct thread_entry *thread = target && target->wait_epoch ? find_thread(task) : NULL;
	return thread && thread->wait_epoch == target->wait_epoch ? thread : NULL;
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
	struct thread_entry *thread = thread_at(index);
	shared.thread_tasks[PROBE_MASK(index, MAX_THREADS - 1)] = key;
	thread->kernel_tid = task->pid;
	thread->wait_buffer = index;
	thread->user_index = user_index;
	__sync_fetch_and_add(&user->n_threads, 1);
	return thread;
}

/* The hints are no help here, since exec can change a thread's id. */
static __always_inline void remove_thread(struct task_struct *task)
{
	__u64 key = (__u64)task;
	__u32 *found = bpf_map_lookup_elem(&thread_of_task, &key);
	if (!found)
		return;
	__u32 index = *found;
	struct thread_entry *thread = thread_at(index);
	thread->wait_epoch = thread->kernel_tid = 0;
	if (bpf_map_delete_elem(&thread_of_task, &key))
		return;
	__sync_fetch_and_add(&user_at(thread->user_index)->n_threads, -1);
	bpf_map_push_elem(&free_threads, &index, 0);
}
