/* How to get from a frame to its caller, small enough to cache for every address. */
#pragma once

#include "bpf/registers.h"

#include <stdint.h>

enum rule_kind {
	RULE_NONE,
	RULE_EXACT,    /* from unwind data */
	RULE_INFERRED, /* from the instructions: the return address that it gives must be checked */
	RULE_CFI,      /* only the module's full call-frame rule will do */
	RULE_SIGNAL,   /* a signal handler returns here, with the interrupted context at sp */
	RULE_FAULT,    /* the faulting ip, sp and bp lie in a row at sp + cfa_offset */
	RULE_OUTERMOST, /* the thread starts here */
};

#define SLOT_UNCHANGED 0
#define SLOT_LOST 1

/* The return address lies just under the CFA, which is the caller's stack pointer. */
struct frame_rule {
	int32_t cfa_offset;
	int16_t bp_slot, bx_slot; /* from the CFA, or SLOT_UNCHANGED or SLOT_LOST */
	uint8_t cfa_base;	  /* enum register_number */
	uint8_t kind;		  /* enum rule_kind */
} __attribute__((packed));

#define FRAME_POINTER_RULE                                                                         \
	((struct frame_rule){ .kind = RULE_INFERRED,                                               \
			      .cfa_base = REGISTER_BP,                                             \
			      .cfa_offset = 16,                                                    \
			      .bp_slot = -16,                                                      \
			      .bx_slot = SLOT_LOST })

static inline int16_t frame_rule_slot(int64_t from_cfa)
{
	return from_cfa < 0 && from_cfa >= INT16_MIN ? (int16_t)from_cfa : SLOT_LOST;
}
