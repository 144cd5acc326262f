/* Finds a variable that a runtime does not publish, by its value. */
#pragma once

#include "daemon/runtime/runtime.h"

#define VARIABLE_MAX_WORDS 3
/* Variables lie at the end of a module, and CoreCLR's take less than this. */
#define VARIABLES_BYTES (512 << 10)

/* `words` has VARIABLE_MAX_WORDS. */
typedef bool variable_matcher(const uint64_t *words, uint64_t argument);

/* Returns the address of a match in the last `max_bytes` of the runtime's module, or 0. */
uint64_t variables_search(const struct target_memory *memory, const struct runtime *runtime,
			  uint64_t max_bytes, variable_matcher *matches, uint64_t argument);
