/*
 * How to get from a frame to its caller, in a form that is small enough to cache for every code
 * address. A rule gives the canonical frame address (CFA), which is the caller's stack pointer, and
 * the places where the return address and the two registers that later rules need were saved.
 */
#pragma once

#include "bpf/arch/arch.h"

#include <stdbool.h>
#include <stdint.h>

/* An instruction: the one that was running, or the call that a return address follows. */
struct code_address {
	uint64_t pc;
	bool is_return;
};

/* An address within that instruction. A return address itself may lie in the next function. */
static inline uint64_t code_address_inside(struct code_address address)
{
	return address.pc - address.is_return;
}

enum rule_kind {
	RULE_NONE,
	RULE_EXACT,    /* from unwind data */
	RULE_INFERRED, /* from the instructions: the return address that it gives must be checked */
	RULE_CFI,      /* it does not fit this form: use the module's full call-frame rule */
	RULE_SIGNAL,   /* a signal handler returns here, with the interrupted context at sp */
	/*
	 * The caller was interrupted by a fault. With a link register the rule is otherwise exact.
	 * Without one, the faulting pc, sp and fp lie in a row at sp + cfa_offset.
	 */
	RULE_FAULT,
	RULE_OUTERMOST, /* the thread starts here */
};

/* A place is a negative offset from the CFA, or one of these. */
#define PLACE_UNCHANGED 0 /* still in its register; for a return address, the link register */
#define PLACE_LOST 1
#define PLACE_SECOND_ARGUMENT 2 /* in that register; only for the return place of a RULE_FAULT */
/* With a link register, this and more is an offset from the base: the far end of a huge frame. */
#define PLACE_AT_BASE 8

struct frame_rule {
	int32_t cfa_offset;
	int16_t return_place, fp_place, second_base_place;
	uint8_t cfa_base : 5; /* enum register_number */
	uint8_t kind : 3;     /* enum rule_kind */
} __attribute__((packed));

static inline int16_t frame_rule_place(int64_t from_cfa)
{
	return from_cfa < 0 && from_cfa >= INT16_MIN ? (int16_t)from_cfa : PLACE_LOST;
}

/* `offset` and `cfa_offset` are both from the rule's base register. */
static inline int16_t frame_rule_place_from_base(int64_t offset, int64_t cfa_offset)
{
	if (offset - cfa_offset < INT16_MIN && offset >= 0 && offset <= INT16_MAX - PLACE_AT_BASE)
		return (int16_t)(PLACE_AT_BASE + offset);
	return frame_rule_place(offset - cfa_offset);
}

static inline uint64_t frame_rule_address(const struct frame_rule *rule, uint64_t cfa,
					  int16_t place)
{
	int64_t from_cfa = HAS_LINK_REGISTER && place >= PLACE_AT_BASE
				   ? (int64_t)place - PLACE_AT_BASE - rule->cfa_offset
				   : place;
	return cfa + (uint64_t)from_cfa;
}
