/*
 * Runs one function's program from .eh_frame, row by row, as long as it has only the plain
 * instructions that compilers emit. libdw knows them all, but it starts the program afresh for each
 * row, which makes a new daemon wait several times longer for a runtime's tables.
 *
 * Invariant: each row that it gives is the one that libdw would give.
 */
#pragma once

#include "daemon/native/cfi.h"
#include "symbols/elf/file.h"

#define FRAME_PROGRAM_MAX_REMEMBERED 4

enum frame_program_result {
	FRAME_PROGRAM_ROW,
	FRAME_PROGRAM_ENDED,
	FRAME_PROGRAM_NOT_PLAIN, /* the rest of the function is left to libdw */
};

struct frame_program {
	struct cursor code; /* it has failed if the program is not plain */
	uint64_t address, end;
	uint64_t code_factor;
	int64_t data_factor;
	struct cfi_rule rule, initial;
	size_t n_remembered;
	struct cfi_rule remembered[FRAME_PROGRAM_MAX_REMEMBERED];
};

/* `entry` is the address of the description (FDE) of the function that begins at `start`. */
void frame_program_start(struct frame_program *program, const struct elf_file *file, uint64_t entry,
			 uint64_t start);
/* Gives the next row, and the address at which it ends. */
enum frame_program_result frame_program_next(struct frame_program *program, struct cfi_rule *rule,
					     uint64_t *end);
