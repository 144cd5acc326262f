/*
 * The JIT notes no line for some optimised code. The same method may also have run before it was
 * optimised, and then its stacks show from which line it came to the same callee.
 */
#pragma once

#include "cli/analysis/chart.h"

/*
 * For a state whose own frame has no line. Returns that method's frame with the one line that has
 * led to the same callee. NULL if there is none, or several.
 */
const struct profile_frame *likely_line_find(const struct chart *chart, uint32_t state);
