/*
 * One row of a DWARF call-frame table, and how to apply it. A row says how to compute the canonical
 * frame address (CFA) and where each of the caller's registers is saved. Only the few forms of
 * DWARF expression that occur in practice are kept, so a row is a plain value of fixed size.
 */
#pragma once

#include "base/memory.h"
#include "bpf/arch/arch.h"

#include <stdbool.h>

/* How to compute the canonical frame address, which is the caller's stack pointer. */
enum cfa_kind {
	CFA_REGISTER,  /* base + offset */
	CFA_DEREF,     /* *(base + offset) + addend */
	CFA_INDEXED,   /* *(base + offset + 8 * index) + addend */
	CFA_PLT,       /* base + offset, and 8 more where (pc & 15) >= addend */
	CFA_OUTERMOST, /* there is no caller: the thread starts here */
	N_CFA_KINDS,
};

/* Where the caller's value of a register is. */
enum saved_kind {
	SAVED_NOWHERE,
	SAVED_UNCHANGED,
	SAVED_AT_CFA,	   /* at CFA + offset */
	SAVED_AT_REGISTER, /* at base + offset */
	SAVED_IN_REGISTER, /* in base */
	N_SAVED_KINDS,
};

struct cfi_saved {
	uint8_t kind; /* enum saved_kind */
	uint8_t base; /* enum register_number */
	int16_t offset;
};

struct cfi_rule {
	int32_t offset, addend;
	uint8_t kind;	     /* enum cfa_kind */
	uint8_t base, index; /* enum register_number */
	/* The caller was interrupted: its pc is no return address, and its stack may differ. */
	uint8_t signal_frame;
	struct cfi_saved saved[N_REGISTERS];
};

/* Whether the ABI says that the caller has the same value, where a table does not say otherwise. */
static inline bool cfi_is_kept_by_default(int number)
{
	return CALLEE_SAVED_REGISTERS & REGISTER_BIT(number) ||
	       (HAS_LINK_REGISTER && number == REGISTER_RETURN_ADDRESS);
}

/*
 * Turns a frame's registers into its caller's. `known` has a REGISTER_BIT for each value that can
 * be trusted; a saved register that cannot be read just loses its bit. On failure nothing changes:
 * -ENOENT for CFA_OUTERMOST, -ENODATA if the rule needs an unknown register, else `stack`'s error.
 */
int cfi_step(const struct cfi_rule *rule, const struct target_memory *stack,
	     struct registers *registers, register_set *known);
bool cfi_rule_is_valid(const struct cfi_rule *rule);
