/*
 * Adds up what a run of instructions does to sp, fp and the link register. A run that ends in a
 * return gives the frame rule for its start. A run from a function's entry gives that for its end.
 */
#pragma once

#include "daemon/arch/aarch64/instruction.h"
#include "daemon/arch/frame_rule.h"

/* A value in terms of what sp or fp held at the start. */
struct frame_value {
	int64_t offset;
	uint8_t base; /* NO_REGISTER if it is unknown */
};

/* Where the present content of a register came from. */
struct provenance {
	bool is_original;
	struct frame_value loaded_from;
};

struct followed_register {
	struct provenance now;
	/* Where this run saved it, so that loading it from there restores nothing new. */
	struct frame_value stored_at;
	struct provenance stored;
};

struct frame_effects {
	struct frame_value sp, fp;
	struct followed_register frame_pointer, link;
};

/* At a return address, the link register no longer leads to the caller. */
struct frame_effects frame_effects_start(bool is_return);
void frame_effects_add(struct frame_effects *effects, const struct instruction *instruction);
/* Each gives RULE_INFERRED, or RULE_NONE if the return address or sp has been lost. */
struct frame_rule frame_effects_rule_at_start(const struct frame_effects *effects);
struct frame_rule frame_effects_rule_at_end(const struct frame_effects *effects);
