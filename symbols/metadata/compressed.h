/* The variable-length integers of signatures and blob lengths (ECMA-335 II.23.2). */
#pragma once

#include "base/cursor.h"

static inline uint32_t cursor_compressed(struct cursor *cursor)
{
	uint32_t value = cursor_u8(cursor);
	if (value < 0x80)
		return value;
	if (value < 0xc0)
		return (value & 0x3f) << 8 | cursor_u8(cursor);
	if (value >= 0xe0)
		cursor_fail(cursor);
	value &= 0x1f;
	for (int i = 0; i < 3; i++)
		value = value << 8 | cursor_u8(cursor);
	return value;
}

/* The sign is in the lowest bit, and the number of bytes says how far it extends. */
static inline int32_t cursor_compressed_signed(struct cursor *cursor)
{
	size_t left = cursor->left;
	uint32_t value = cursor_compressed(cursor);
	size_t n_bytes = left - cursor->left;
	unsigned n_bits = n_bytes == 1 ? 6 : n_bytes == 2 ? 13 : 28;
	return (int32_t)(value >> 1) - (int32_t)((value & 1) << n_bits);
}
