/* Just enough x86-64 decoding to follow control flow and the stack pointer. */
#pragma once

#include "base/memory.h"

#include <stdbool.h>

#define INSTRUCTION_MAX_BYTES 15

/* Registers as instructions and Windows unwind codes number them. */
enum {
	X86_BX = 3,
	X86_SP = 4,
	X86_BP = 5
};

enum operation {
	OPERATION_OTHER,
	OPERATION_PUSH,	      /* `reg`, or -1 for any other operand */
	OPERATION_POP,	      /* the same */
	OPERATION_ADD_SP,     /* sp += value */
	OPERATION_SP_FROM_BP, /* sp = bp + value */
	OPERATION_BP_FROM_SP, /* bp = sp + value */
	OPERATION_CLOBBER_SP,
	OPERATION_LEAVE,
	OPERATION_CALL,
	OPERATION_RETURN,
	OPERATION_BRANCH, /* a conditional jump to the next instruction + value */
	OPERATION_JUMP,	  /* the same without a condition */
	OPERATION_JUMP_TO_REGISTER,
	OPERATION_JUMP_THROUGH_MEMORY,
	OPERATION_HALT,
	OPERATION_TRAP,
};

struct instruction {
	enum operation operation;
	int32_t value;
	int8_t reg;
	uint8_t size;
	bool wide; /* REX.W, with which the JIT marks a jump to a register as a tail call */
};

/* -EILSEQ for what is not an instruction, or is cut short. */
int instruction_decode(const uint8_t *bytes, size_t size, struct instruction *out);
int instruction_read(const struct target_memory *memory, uint64_t address, struct instruction *out);
/* Whether the code at `address` starts with `bytes`, which hold no zero and are 15 at most. */
bool instructions_match(const struct target_memory *memory, uint64_t address, const char *bytes);
/* Whether the bytes before `address` can be a call, as they are before every return address. */
bool instruction_call_precedes(const struct target_memory *memory, uint64_t address);
