/*
 * Chooses which segment to remove next, and changes nothing itself. A process or a service that
 * takes more than its share loses its own history first. docs/reference/formats.md gives the whole
 * order.
 */
#pragma once

#include "daemon/recorder/catalog.h"
#include "daemon/recorder/settings.h"

/* When the first segment to expire ended, in clock time; UINT64_MAX if there is none. */
uint64_t eviction_earliest_end(const struct catalog *catalog);
/* The next segment to remove, or false if all is within the bounds. */
bool eviction_choose(const struct catalog *catalog, uint64_t max_bytes,
		     uint64_t expired_before_unix_ns, struct segment_key *victim);
