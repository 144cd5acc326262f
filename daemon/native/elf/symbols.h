/* Reduces a symbol table to one readable name for each function. */
#pragma once

#include "daemon/native/elf/file.h"

#define SYMBOL_NAME_MAX 2048	     /* more is cut */
#define SYMBOLS_MAX_BYTES (16 << 20) /* functions past it have no names */

/* Arrays in the form of tables.h; empty when zeroed. */
struct symbol_arrays {
	struct buffer symbols, names;
};

void symbol_arrays_deinit(struct symbol_arrays *arrays);
void symbol_arrays_read(struct symbol_arrays *arrays, const struct elf_file *file,
			const struct elf_symbols *symbols);
/* Appends a name and a NUL: without its version, and if it is C++, demangled without arguments. */
void symbol_append_name(struct buffer *out, const char *name);
