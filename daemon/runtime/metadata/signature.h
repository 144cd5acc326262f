/* Method signatures as the runtime's method events spell them, but with no address. */
#pragma once

#include "symbols/metadata/metadata.h"

#define SIGNATURE_MAX_DEPTH 64
#define SIGNATURE_MAX_RANK 32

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
