/*
 * What the BPF programs and the daemon know of the CPU, chosen at compile time. Each CPU has a
 * folder here whose registers.h defines the same neutral names (REGISTER_SP, REGISTER_FP and so
 * on). Code outside the arch folders uses only those.
 */
#pragma once

#include <linux/types.h>

/* The build names the CPU, as BPF is compiled for none, and a replay may run on another. */
#if defined(TRACED_CPU_x86_64)
#include "bpf/arch/x86_64/registers.h"
#define ARCH_TASK_HEADER "bpf/arch/x86_64/task.bpf.h"
#elif defined(TRACED_CPU_aarch64)
#include "bpf/arch/aarch64/registers.h"
#define ARCH_TASK_HEADER "bpf/arch/aarch64/task.bpf.h"
#else
#error "this CPU is not supported: it needs a folder in bpf/arch and one in daemon/arch"
#endif

/* A thread's user registers, indexed by their DWARF numbers. */
struct registers {
	__u64 values[N_REGISTERS];
	__u64 thread_pointer;
};

/* One bit for each register. */
typedef __u64 register_set;

#define REGISTER_BIT(number) ((register_set)1 << (number))
#define ALL_REGISTERS (REGISTER_BIT(N_REGISTERS) - 1)
/* Whether a call leaves its return address in a register, and not on the stack. */
#define HAS_LINK_REGISTER (REGISTER_RETURN_ADDRESS != REGISTER_PC)
