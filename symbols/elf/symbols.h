/* Reduces a symbol table to one readable name for each function. */
#pragma once

#include "symbols/elf/demangle.h"

#define SYMBOLS_MAX_BYTES (16 << 20) /* functions past it have no names */

struct elf_file;
struct elf_symbols;

struct function_symbol {
	uint32_t address; /* from the file's base */
	uint32_t size;	  /* 0 if the file does not say */
	uint32_t name;	  /* offset in the names */
};

/* Empty when zeroed. The symbols are in order of address, and each name ends with a NUL. */
struct symbol_arrays {
	struct buffer symbols, names;
};

void symbol_arrays_deinit(struct symbol_arrays *arrays);
void symbol_arrays_read(struct symbol_arrays *arrays, const struct elf_file *file,
			const struct elf_symbols *symbols);
/* A symbol without a size matches only if it is at or after `function_start`. */
const struct function_symbol *function_symbol_find(const struct function_symbol *symbols,
						   size_t count, uint32_t address,
						   uint32_t function_start);
