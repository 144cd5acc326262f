/* Reads the user registers of a task on arm64. */
#pragma once

#include "bpf/arch/arch.h"
#include "bpf/kernel.h"

#include <bpf/bpf_helpers.h>

/* The kernel's own structure starts with these, in the order of their DWARF numbers. */
struct pt_regs {
	__u64 regs[REGISTER_SP], sp, pc;
} __attribute__((preserve_access_index));

/* CO-RE ignores a suffix after three underscores, so these are further views of kernel types. */
struct thread_struct___aarch64 {
	struct {
		unsigned long tp_value;
	} __attribute__((preserve_access_index)) uw;
} __attribute__((preserve_access_index));

struct task_struct___aarch64 {
	struct thread_struct___aarch64 thread;
} __attribute__((preserve_access_index));

/*
 * Other CPUs may see plain stores in any order. Older kernels have no BPF instruction for a
 * release, and an exchange orders more than enough.
 */
#define STORE_RELEASE(place, value) ((void)__sync_lock_test_and_set(&(place), (value)))

/*
 * A program sets this register itself, and the kernel saves it at each context switch. Only the
 * first thread does so, long before it has a runtime. The others get theirs from clone().
 */
static __always_inline __u64 thread_pointer_of(struct task_struct *task)
{
	return ((struct task_struct___aarch64 *)task)->thread.uw.tp_value;
}

static __always_inline __u64 stack_pointer_of(struct task_struct *task)
{
	return ((struct pt_regs *)bpf_task_pt_regs(task))->sp;
}

static __always_inline void read_registers(struct task_struct *task, struct registers *out)
{
	bpf_probe_read_kernel(out->values, sizeof(out->values), (void *)bpf_task_pt_regs(task));
	out->thread_pointer = thread_pointer_of(task);
}

/* glibc and musl both put a new thread's control block between its stack and its thread pointer. */
static __always_inline __u64 thread_stack_top(struct task_struct *task, __u64 static_tls_bytes)
{
	return thread_pointer_of(task) - static_tls_bytes;
}
