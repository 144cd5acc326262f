/*
 * Finds the functions in which a runtime does its own work, in a file that has no symbols.
 *
 * Release builds keep the messages of their internal log, and each message is used by one function
 * only. That names a few functions. Others follow from the collector's virtual table, whose order
 * is a versioned interface, and from who calls whom.
 *
 * Invariant: where the code does not have the shape that is expected, nothing is reported.
 */
#pragma once

#include "daemon/native/elf/frames.h"

/* Fills in the header's `work` and `landmarks`. Its `code` must be set. */
void work_find(struct tables_header *header, const struct elf_file *file,
	       const struct frame_arrays *frames);
