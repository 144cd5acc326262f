/* Which segment must go next. docs/recorder.md gives the order. */
#pragma once

#include "daemon/recorder/catalog.h"

/* When the first segment to expire ended, in clock time; UINT64_MAX if there is none. */
uint64_t eviction_earliest_end(const struct catalog *catalog);
/* The next segment to remove, or false if all is within the bounds. */
bool eviction_choose(const struct catalog *catalog, uint64_t max_bytes,
		     uint64_t expired_before_unix_ns, struct segment_key *victim);
