/* The table of what a profile can show. `--mode`, the formats, the page and `serve` all read it. */
#pragma once

#include "base/units.h"
#include "proto/sample.h"

enum unit {
	UNIT_NANOSECONDS,
	UNIT_BYTES,
	UNIT_COUNT,
};

struct mode_entry {
	const char *name; /* for --mode */
	enum unit unit;
	const char *phrase; /* follows an amount: "12 MB allocated" */
	const char *pprof_type, *pprof_unit;
	const char *description;
};

#define MODE_CHOICES                                                                               \
	"cpu, wall, allocations, exceptions, locks, holders, deadlocks, growth, crash or awaits"

const struct mode_entry *mode_entry(enum mode mode);
/* Ignores letter case. Any other word gives MODE_NONE. */
enum mode mode_parse(const char *name);
/* "1.5 s", "12 MB" or "85000". */
struct units_text mode_amount(enum mode mode, uint64_t amount);

/* What the daemon must sample for a mode to be shown. */
static inline enum mode mode_sampled(enum mode mode)
{
	return mode == MODE_CPU ? MODE_CPU : MODE_WALL;
}
