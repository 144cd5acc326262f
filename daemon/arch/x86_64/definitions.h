/* The types and constants that daemon/arch/arch.h asks of each CPU, for x86-64. */
#pragma once

#include "daemon/arch/frame_rule.h"

#include <stddef.h>
#include <ucontext.h>

#define ARCH_DOTNET_NAME "x64" /* as in "linux-x64" */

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

/* Where the interrupted registers are, from the stack pointer that a signal handler returns with.
 */
#define SIGNAL_CONTEXT_PC offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP])
#define SIGNAL_CONTEXT_SP offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP])
#define SIGNAL_CONTEXT_FP offsetof(ucontext_t, uc_mcontext.gregs[REG_RBP])

/* A RUNTIME_FUNCTION: a method's main body, or a funclet. Addresses are relative to some base. */
struct runtime_function {
	uint32_t begin, end, unwind_data;
};
