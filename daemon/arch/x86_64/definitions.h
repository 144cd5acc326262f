/* The types and constants that daemon/arch/arch.h asks of each CPU, for x86-64. */
#pragma once

#include "daemon/arch/frame_rule.h"

#include <elf.h>
#include <stddef.h>
#include <ucontext.h>

#define ARCH_DOTNET_NAME "x64" /* as in "linux-x64" */
#define ARCH_OLDEST_KERNEL "5.15"
#define ARCH_ELF_MACHINE EM_X86_64
/* The relocation that tells a module where its thread-local variables are. */
#define ARCH_TLS_RELOCATION R_X86_64_DTPMOD64
/* The relocation that receives an address within the module itself. */
#define ARCH_RELATIVE_RELOCATION R_X86_64_RELATIVE
#define ARCH_FUNCTION_ALIGNMENT 16

/* Picks one of two values, for the few offsets that a runtime neither publishes nor shares. */
#define BY_CPU(x86_64, aarch64) (x86_64)

/* A call pushes its return address, which thus lies just under the CFA. */
#define PUSHED_RETURN_PLACE (-8)

/* For a function that keeps the usual chain of frame pointers. */
#define FRAME_POINTER_RULE                                                                         \
	((struct frame_rule){ .kind = RULE_INFERRED,                                               \
			      .cfa_base = REGISTER_BP,                                             \
			      .cfa_offset = 16,                                                    \
			      .return_place = PUSHED_RETURN_PLACE,                                 \
			      .fp_place = -16,                                                     \
			      .second_base_place = PLACE_LOST })

/* Where the interrupted registers are when a signal handler returns, from the stack pointer. */
#define SIGNAL_CONTEXT_PC offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP])
#define SIGNAL_CONTEXT_SP offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP])
#define SIGNAL_CONTEXT_FP offsetof(ucontext_t, uc_mcontext.gregs[REG_RBP])
#define SIGNAL_CONTEXT(number) 0 /* only a CPU with a link register needs any other */

#define RUNTIME_FUNCTION_BYTES 12
#define UNWIND_INFO_HAS_EPILOGS false

/* The length that perf wants for a breakpoint on an instruction. */
#define ARCH_BREAKPOINT_BYTES 8

/* Return addresses carry no signature here. */
static inline uint64_t strip_return_address(uint64_t word)
{
	return word;
}
