/*
 * A rule for code that has no unwind data, found by following its instructions to where it
 * returns. The runtime's stubs need this, and so do musl and NativeAOT's own C++, which ship
 * without .eh_frame.
 */
#pragma once

#include "daemon/runtime/runtime.h"

#define INFERENCE_MAX_INSTRUCTIONS 2048

enum code_shape {
	SHAPE_STUB,	/* short, makes no call, and leaves by a jump */
	SHAPE_FUNCTION, /* a compiler's work: a jump may well stay inside it */
};

/* RULE_INFERRED, RULE_SIGNAL, RULE_OUTERMOST, or RULE_NONE if no way out was found. */
struct frame_rule infer_rule(const struct target_memory *memory, struct code_address address,
			     enum code_shape shape);
/* Whether `address` follows a call, or is where signal handlers return. */
bool can_be_return_address(const struct target_memory *memory, uint64_t address);
