/*
 * Reads compiled code from first to last, and keeps track of the registers that hold constants. An
 * address takes two instructions, which the compiler may put far apart. Jumps are not followed, so
 * a register's value is a good guess and no more.
 */
#pragma once

#include "daemon/arch/aarch64/instruction.h"

struct scanner {
	const uint8_t *code;
	size_t left;
	uint64_t next_address;

	uint64_t address; /* of `instruction` */
	struct instruction instruction;
	/* The address that it completes, loads from or stores to, or 0 if that is no constant. */
	uint64_t operand;

	register_set known, addresses; /* the second is those computed from the pc */
	uint64_t values[NO_REGISTER + 1];
};

struct scanner scanner_over(const uint8_t *code, size_t size, uint64_t address);
/* False at the end of the code. */
bool scanner_next(struct scanner *scanner);
void scanner_learn(struct scanner *scanner, unsigned number, uint64_t value, bool is_address);
