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
