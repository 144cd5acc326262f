/* Just enough arm64 decoding to follow control flow, the stack pointer and addresses. */
#pragma once

#include "base/memory.h"
#include "bpf/arch/arch.h"

#include <stdbool.h>

#define INSTRUCTION_BYTES 4
#define NO_REGISTER N_REGISTERS /* also stands for the zero register and for vector registers */

enum operation {
	OPERATION_OTHER,   /* it may write `first`, with a value that is not followed */
	OPERATION_SET,	   /* first = value */
	OPERATION_ADDRESS, /* first = value, which was computed from the pc */
	OPERATION_ADD,	   /* first = base + value */
	OPERATION_LOAD,	   /* `first` from base + value, and `second` from the word after that */
	OPERATION_STORE,
	/* The rest change the flow of control. */
	OPERATION_CALL, /* of `value`, or through `base` */
	OPERATION_RETURN,
	OPERATION_BRANCH, /* a conditional jump to `value` */
	OPERATION_JUMP,	  /* the same without a condition */
	OPERATION_JUMP_TO_REGISTER,
	OPERATION_TRAP,
};

struct instruction {
	enum operation operation;
	uint32_t word;
	int64_t value;
	int32_t writeback; /* what a load or store adds to `base` */
	uint8_t first, second, base;
	uint8_t access_bytes; /* of each register that is loaded or stored */
};

static inline uint32_t bit_field(uint32_t word, unsigned lowest, unsigned count)
{
	return word >> lowest & ((1u << count) - 1);
}

static inline bool instruction_changes_flow(const struct instruction *instruction)
{
	return instruction->operation >= OPERATION_CALL;
}

struct instruction instruction_decode(uint32_t word, uint64_t address);
/* What cannot be read counts as a trap. */
struct instruction instruction_read(const struct target_memory *memory, uint64_t address);
bool instructions_match(const struct target_memory *memory, uint64_t address, const uint32_t *words,
			size_t n_words);
