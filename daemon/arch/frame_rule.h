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
	RULE_FAULT,    /* the faulting pc, sp and fp lie in a row at sp + cfa_offset */
	RULE_OUTERMOST, /* the thread starts here */
};

/* A place is a negative offset from the CFA, or one of these. */
#define PLACE_UNCHANGED 0 /* still in its register; for a return address, the link register */
#define PLACE_LOST 1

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
