/* Checks what BPF found of a sample's request against the sample's stack, and adds its callers. */
#pragma once

#include "daemon/model/stack.h"
#include "daemon/requests/task_types.h"

/*
 * Returns whether the stack confirms the clues' request. If the stack is that of an async method,
 * `*with_callers` gets a copy of it that has its logical callers: see daemon/model/stack.h.
 */
bool callers_confirm(struct task_types *types, struct heap *heap, const struct request_clues *clues,
		     const struct stack *stack, struct stack **with_callers);
