/* Turns a file's .eh_frame into the flat arrays of tables.h. This runs in the reader process. */
#pragma once

#include "daemon/native/tables.h"
#include "symbols/elf/file.h"

#define FRAMES_MAX_ROWS 2000000 /* code past them has no rules */

/* Arrays in the form of tables.h; empty when zeroed. */
struct frame_arrays {
	struct buffer rules, row_addresses, rows;
};

void frame_arrays_deinit(struct frame_arrays *arrays);
void frame_arrays_read(struct frame_arrays *arrays, const struct elf_file *file);
/* The same arrays, several times more slowly. Tests compare the two. */
void frame_arrays_read_by_libdw(struct frame_arrays *arrays, const struct elf_file *file);
