/*
 * Reduces a file's DWARF to the arrays of line_table.h. The line programs give the innermost line
 * of each address, and the records of inlined calls lead from there out to the function's own line.
 *
 * Invariant: an address that DWARF describes in two ways has no line. That happens where the linker
 * has merged or discarded code.
 */
#pragma once

#include "symbols/elf/file.h"

#define DWARF_FILE_MAX 1024 /* a source file with a longer path has no lines */

bool dwarf_lines_exist(const struct elf_file *file);
/* Appends a line table. The file's section headers must be writable, as elf_file_map() has them. */
int dwarf_lines_read(struct buffer *table, const struct elf_file *file);
