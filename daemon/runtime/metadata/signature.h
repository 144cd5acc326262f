/* Method signatures as the runtime's method events spell them, quirks included. */
#pragma once

#include "symbols/metadata/metadata.h"

#define SIGNATURE_MAX_DEPTH 64
#define SIGNATURE_MAX_RANK 32

/*
 * Appends "instance int64  (int32,class System.String)", stopping soon after `out` reaches
 * FUNCTION_TEXT_MAX. Tokens refer to `metadata`, and failures go to the reader.
 */
void signature_print(struct reader *reader, const struct metadata *metadata, const void *bytes,
		     size_t size, struct buffer *out);
