/* The types and constants that daemon/arch/arch.h asks of each CPU, for arm64. */
#pragma once

#include "daemon/arch/frame_rule.h"

#include <elf.h>

#define ARCH_DOTNET_NAME "arm64"  /* as in "linux-arm64" */
#define ARCH_OLDEST_KERNEL "5.18" /* the first whose BPF has every atomic operation here */
#define ARCH_ELF_MACHINE EM_AARCH64
/* The relocation that tells a module where its thread-local variables are. */
#define ARCH_TLS_RELOCATION R_AARCH64_TLSDESC
/* The relocation that receives an address within the module itself. */
#define ARCH_RELATIVE_RELOCATION R_AARCH64_RELATIVE
#define ARCH_FUNCTION_ALIGNMENT 4

/* Picks one of two values, for the few offsets that a runtime neither publishes nor shares. */
#define BY_CPU(x86_64, aarch64) (aarch64)

/*
 * For a function that keeps the usual chain of frame pointers. The record may lie anywhere in its
 * frame, so the caller's true stack pointer is this CFA or higher.
 */
#define FRAME_POINTER_RULE                                                                         \
	((struct frame_rule){ .kind = RULE_INFERRED,                                               \
			      .cfa_base = REGISTER_FP,                                             \
			      .cfa_offset = 16,                                                    \
			      .return_place = -8,                                                  \
			      .fp_place = -16,                                                     \
			      .second_base_place = PLACE_LOST })

/*
 * Where an interrupted register is when a signal handler returns, from the stack pointer. A
 * siginfo_t of 128 bytes comes first, and then a ucontext_t, whose registers start at 184.
 */
#define SIGNAL_CONTEXT(number) (128 + 184 + 8 * (number))
#define SIGNAL_CONTEXT_PC SIGNAL_CONTEXT(REGISTER_PC)
#define SIGNAL_CONTEXT_SP SIGNAL_CONTEXT(REGISTER_SP)
#define SIGNAL_CONTEXT_FP SIGNAL_CONTEXT(REGISTER_FP)

#define RUNTIME_FUNCTION_BYTES 8
#define UNWIND_INFO_HAS_EPILOGS true

/* The length that perf wants for a breakpoint on an instruction. */
#define ARCH_BREAKPOINT_BYTES 4

/*
 * Removes the signature of pointer authentication. How many bits that takes depends on the kernel,
 * so the CPU is asked. One that lacks the feature does nothing for this instruction.
 */
static inline uint64_t strip_return_address(uint64_t word)
{
#ifdef __aarch64__
	register uint64_t link asm("x30") = word;
	asm("hint #7" : "+r"(link)); /* xpaclri */
	return link;
#else
	return word & ((UINT64_C(1) << 48) - 1); /* a recording from a kernel such as Debian's */
#endif
}
