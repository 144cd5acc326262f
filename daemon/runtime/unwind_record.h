/* The unwind records of JIT and ReadyToRun code, which are in the Windows x64 format. */
#pragma once

#include "daemon/runtime/runtime.h"

/* A method's main body, or one of its funclets. Addresses are relative to some base. */
struct runtime_function {
	uint32_t begin, end, unwind_data;
};

/* The rule for an address in `function`. -EBADMSG for a record that cannot be used. */
int unwind_record_rule(const struct target_memory *memory, uint64_t base,
		       const struct runtime_function *function, struct code_address address,
		       struct frame_rule *rule);
/*
 * Records do not describe epilogs, so they are recognised by their instructions. False if `ip` is
 * not in one of the function from `begin` to `end`.
 */
bool epilog_rule(const struct target_memory *memory, uint64_t ip, uint64_t begin, uint64_t end,
		 struct frame_rule *rule);
/* The rule for every address that is past the prolog and in no epilog. */
int unwind_record_body_rule(const struct target_memory *memory, uint64_t base,
			    const struct runtime_function *function, struct frame_rule *rule,
			    uint8_t *prolog_size);
