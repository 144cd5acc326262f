/* Reduces a symbol table to one readable name for each function. */
#pragma once

#include "daemon/native/elf/demangle.h"
#include "daemon/native/elf/file.h"

#define SYMBOLS_MAX_BYTES (16 << 20) /* functions past it have no names */

/* Arrays in the form of tables.h; empty when zeroed. */
struct symbol_arrays {
	struct buffer symbols, names;
};

void symbol_arrays_deinit(struct symbol_arrays *arrays);
void symbol_arrays_read(struct symbol_arrays *arrays, const struct elf_file *file,
			const struct elf_symbols *symbols);
