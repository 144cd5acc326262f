/*
 * Profiles that only ever grow, as Go's are at /debug/pprof/allocs and /debug/pprof/mutex. Alloy
 * subtracts each answer from the next, so it would misread any other kind.
 *
 * Each request adds the history since the one before it. Any thread may call these functions.
 */
#pragma once

#include "cli/profile/profile.h"

#define RUNNING_TOTALS_MAX 256		 /* past it, the least recently asked for starts again */
#define RUNNING_TOTALS_MAX_ITEMS 50000	 /* in each; past it, that one starts again */
#define RUNNING_TOTALS_FIRST_SECONDS 300 /* the most history that one request adds */

/* Gives the range of clock time that the caller is to add. `key` stands for what was asked for. */
void running_totals_claim(uint64_t key, uint64_t *since_unix_ns, uint64_t *until_unix_ns);
/* Leaves a range that could not be read to the next request. */
void running_totals_give_back(uint64_t key, uint64_t since_unix_ns, uint64_t until_unix_ns);
/* Adds one mode of `*profile`, and replaces that by a copy of the total. 0 or -ENOMEM. */
int running_totals_add(uint64_t key, enum mode mode, struct profile **profile);
