/* Notes how a target ends: the stack of a thread that gets a fatal signal, and the exit status. */
#pragma once

#include "bpf/waits.bpf.h"

#define SIGNAL_GROUP_EXIT 0x4
#define SIGILL 4
#define SIGABRT 6
#define SIGBUS 7
#define SIGFPE 8
#define SIGSEGV 11
#define CRASH_SIGNALS (1 << SIGILL | 1 << SIGABRT | 1 << SIGBUS | 1 << SIGFPE | 1 << SIGSEGV)
/* A fault this close to the stack pointer, on either side, is a stack overflow. */
#define OVERFLOW_DISTANCE_BYTES 8192
#define CRASH_GAP_MIN_NS 100000000 /* each one wakes the daemon */

/* The start of a siginfo_t for a fault. */
struct fault {
	int signal, error, code;
	__u64 address;
};

/* The runtime turns many faults into exceptions, so one that has a handler is no crash. */
static __always_inline void take_crash(void *context, __u64 signal, const void *info,
				       const void *action)
{
	if (signal > SIGSEGV || !(CRASH_SIGNALS >> signal & 1))
		return;
	struct task_struct *task = bpf_get_current_task_btf();
	struct target_entry *target = target_of(task);
	if (!target || !target->period_ns)
		return;
	struct fault fault = { 0 };
	__u64 handler = 0;
	bpf_probe_read_kernel(&fault, sizeof(fault), info);
	bpf_probe_read_kernel(&handler, sizeof(handler), action);
	bool overflows = signal == SIGSEGV && fault.code > 0 &&
			 fault.address - stack_pointer_of(task) + OVERFLOW_DISTANCE_BYTES <
				 2 * OVERFLOW_DISTANCE_BYTES;
	__u64 now = bpf_ktime_get_ns();
	if ((handler && signal != SIGABRT && !overflows) ||
	    now < target->last_crash_ns + CRASH_GAP_MIN_NS)
		return;

	struct thread_memo memo = { 0 };
	struct record record = { .kind = RECORD_CRASH,
				 .target_id = target->id,
				 .tid = inner_tid_of(task) };
	struct stack_record *head =
		take_current(context, task, target, &record, &memo, now, SCRATCH_RESUME);
	if (!head)
		return;
	target->last_crash_ns = now;
	/* FailFast makes up an exception, which must not pass for an unhandled one. */
	if (!pointer_chain_follow(&target->probe.clues.thrown_trace, NULL, memo.thread))
		head->clues.thrown_type = 0;
	head->detail = overflows;
	head->n_kernel_frames = 0;
	/* Its methods can be named only in the moments that the process has left. */
	head->record.is_in_new_code = true;
	send_stack(target, head, STACK_COPY_MAX);
}

/* Each thread that exits writes this, so what the daemon finds is from the last one. */
static __always_inline void note_exit(struct task_struct *task, struct target_entry *target)
{
	struct signal_struct *signal = task->signal;
	target->exit.wait_status =
		signal->flags & SIGNAL_GROUP_EXIT ? signal->group_exit_code : task->exit_code;
	target->exit.is_oom_victim = BPF_CORE_READ(signal, oom_mm) != NULL;
	target->exit.time_ns = bpf_ktime_get_ns();
}
