/*
 * One compiled method or trampoline, in the two encodings that Mono's JIT and AOT code share.
 *
 * Unwind operations are DWARF's, with one more that jumps to the method's only epilog. Sequence
 * points pair an offset in the code with one in the IL. Mono keeps them for its own stack traces,
 * with or without --debug. Neither decoder reads the target or keeps state.
 */
#pragma once

#include "base/buffer.h"
#include "daemon/arch/arch.h"
#include "symbols/metadata/pe.h"

#define MONO_MAX_UNWIND_BYTES 1024
#define MONO_MAX_POINT_BYTES (256 << 10) /* a method with more has no lines */

struct mono_body {
	uint64_t start;
	uint32_t size;
	uint32_t epilog; /* its offset, after which there is no statement; `size` if it has none */
	struct memory_span unwind_ops, points;
	bool has_debugger_points; /* each point then also lists its successors */
};

struct mono_point {
	uint32_t native_offset, il_offset;
};

/* The rule at an offset in the code. RULE_NONE for operations that cannot be used. */
struct frame_rule mono_unwind_rule(const uint8_t *ops, size_t size, uint32_t offset,
				   uint32_t epilog);
/* Appends a `struct mono_point` for each. -EBADMSG unless they are in order and within the body. */
int mono_points_decode(const uint8_t *bytes, size_t size, const struct mono_body *body,
		       struct buffer *out);
/* Reads a number that has seven bits in each byte, and moves `*address` past it. */
uint32_t mono_read_varint(struct reader *reader, uint64_t *address);
