/* Method signatures as the runtime's method events spell them, but with no address. */
#pragma once

#include "symbols/metadata/metadata.h"

#define SIGNATURE_MAX_DEPTH 64
#define SIGNATURE_MAX_RANK 32

#define CONVENTION_MASK 0x0f
#define CONVENTION_GENERIC 0x10
#define CONVENTION_HAS_THIS 0x20

enum element {
	ELEMENT_POINTER = 0x0f,
	ELEMENT_BY_REFERENCE = 0x10,
	ELEMENT_VALUE_TYPE = 0x11,
	ELEMENT_CLASS = 0x12,
	ELEMENT_TYPE_PARAMETER = 0x13,
	ELEMENT_ARRAY = 0x14,
	ELEMENT_INSTANTIATION = 0x15,
	ELEMENT_NATIVE_INTEGER = 0x18,
	ELEMENT_FUNCTION_POINTER = 0x1b,
	ELEMENT_VECTOR = 0x1d,
	ELEMENT_METHOD_PARAMETER = 0x1e,
	ELEMENT_REQUIRED_MODIFIER = 0x1f,
	ELEMENT_OPTIONAL_MODIFIER = 0x20,
	ELEMENT_TYPE_HANDLE = 0x21, /* this and the next two are the runtime's own */
	ELEMENT_MODIFIER_HANDLE = 0x22,
	ELEMENT_NATIVE_VALUE_TYPE = 0x3d,
	ELEMENT_SENTINEL = 0x41,
	ELEMENT_PINNED = 0x45,
};

/* A dynamic method's signature gives a type by the runtime's handle, which is an address. */
struct handle_printer {
	void (*print)(void *userdata, uint64_t handle, struct buffer *out);
	void *userdata;
};

#define SIGNATURE_UNKNOWN_TYPE "?"

/*
 * Appends "instance int64  (int32,class System.String)", stopping soon after `out` reaches
 * FUNCTION_TEXT_MAX. Tokens refer to `metadata`, and failures go to the reader. `handles` may be
 * NULL.
 */
void signature_print(struct reader *reader, const struct metadata *metadata, const void *bytes,
		     size_t size, const struct handle_printer *handles, struct buffer *out);
