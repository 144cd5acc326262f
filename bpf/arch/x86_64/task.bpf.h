/* Reads the user registers of a task on x86-64. */
#pragma once

#include "bpf/arch/arch.h"
#include "bpf/kernel.h"

#include <bpf/bpf_helpers.h>

struct pt_regs {
	unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, ip, sp;
} __attribute__((preserve_access_index));

/* CO-RE ignores a suffix after three underscores, so these are further views of kernel types. */
struct thread_struct___x86_64 {
	unsigned long fsbase;
} __attribute__((preserve_access_index));

struct task_struct___x86_64 {
	struct thread_struct___x86_64 thread;
} __attribute__((preserve_access_index));

/* Other CPUs see stores in the order in which they were made, so only the compiler is told. */
#define STORE_RELEASE(place, value)                                                                \
	({                                                                                         \
		asm volatile("" ::: "memory");                                                     \
		(place) = (value);                                                                 \
	})

static __always_inline __u64 thread_pointer_of(struct task_struct *task)
{
	return ((struct task_struct___x86_64 *)task)->thread.fsbase;
}

static __always_inline __u64 stack_pointer_of(struct task_struct *task)
{
	return ((struct pt_regs *)bpf_task_pt_regs(task))->sp;
}

static __always_inline void read_registers(struct task_struct *task, struct registers *out)
{
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
	out->values[REGISTER_AX] = regs->ax;
	out->values[REGISTER_DX] = regs->dx;
	out->values[REGISTER_CX] = regs->cx;
	out->values[REGISTER_BX] = regs->bx;
	out->values[REGISTER_SI] = regs->si;
	out->values[REGISTER_DI] = regs->di;
	out->values[REGISTER_BP] = regs->bp;
	out->values[REGISTER_SP] = regs->sp;
	out->values[REGISTER_R8] = regs->r8;
	out->values[REGISTER_R9] = regs->r9;
	out->values[REGISTER_R10] = regs->r10;
	out->values[REGISTER_R11] = regs->r11;
	out->values[REGISTER_R12] = regs->r12;
	out->values[REGISTER_R13] = regs->r13;
	out->values[REGISTER_R14] = regs->r14;
	out->values[REGISTER_R15] = regs->r15;
	out->values[REGISTER_IP] = regs->ip;
	out->thread_pointer = thread_pointer_of(task);
}

/* glibc and musl both put a new thread's static TLS and control block just above its stack. */
static __always_inline __u64 thread_stack_top(struct task_struct *task, __u64 static_tls_bytes)
{
	return thread_pointer_of(task) - static_tls_bytes;
}
