/* What is known of one address in native code. */
#pragma once

#include "daemon/model/frame_table.h"
#include "daemon/native/cfi.h"

struct native_code {
	const struct function *function; /* never NULL; lives as long as the function table */
	const struct frame *frame;   /* the function with a location, or NULL if none is known */
	const struct cfi_rule *rule; /* NULL if there is none; valid until the next call */
	uint64_t function_start;
};
