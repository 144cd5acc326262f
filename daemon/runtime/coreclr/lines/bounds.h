/*
 * Reads a compiled method's "bounds": the runtime's list of where each piece of its machine code
 * starts, and which IL that came from. Inlined code has the offset of the statement that called it.
 *
 * Up to .NET 9 every number is a run of nibbles. From 10 on the entries are packed at a fixed
 * width, and 11 has another header and one more flag. A ReadyToRun image has the format of the
 * runtime that it was compiled for.
 */
#pragma once

#include "daemon/runtime/coreclr/code_map.h"

#define BOUNDS_MAX 65536 /* a method with more has no lines */
#define BOUND_NO_IL UINT32_MAX

/* It holds up to the next one. */
struct bound {
	uint32_t native_offset, il_offset;
};

/*
 * Fills an empty buffer with `struct bound`, in order, and returns the address that they count
 * from. A prolog gets the offset of the code after it, and an epilog that of the code before it.
 * Failures go to the reader.
 */
uint64_t bounds_read(struct reader *reader, const struct names_layout *layout,
		     const struct code_location *location, struct buffer *out);
