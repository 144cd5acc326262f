/* Finds a variable that CoreCLR does not publish, by its value. */
#pragma once

#include "daemon/runtime/runtime.h"

#define VARIABLE_MAX_WORDS 3

/* `words` has VARIABLE_MAX_WORDS. */
typedef bool variable_matcher(const uint64_t *words, uint64_t argument);

/* Returns the address of a match among the variables of the runtime's module, or 0. */
uint64_t variables_search(const struct target_memory *memory, const struct runtime *runtime,
			  variable_matcher *matches, uint64_t argument);
