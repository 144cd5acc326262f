/* Makes a profile small enough for a browser. */
#pragma once

#include "cli/profile/profile.h"

/*
 * A copy with at most `max_nodes` nodes, in which the lightest calls are [small calls]. A notice
 * says so. Results are as in profile.h.
 */
int pruning_keep_heaviest(struct profile **out, const struct profile *full, size_t max_nodes);
