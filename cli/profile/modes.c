#include "cli/profile/modes.h"

#include <stdio.h>
#include <strings.h>

/* pprof's types are those that Pyroscope and Parca know from Go, where it has one. */
static const struct mode_entry entries[N_MODES] = {
	[MODE_CPU] = { "cpu", UNIT_NANOSECONDS, "of CPU time", "cpu", "nanoseconds",
		       "time of running threads" },
	[MODE_WALL] = { "wall", UNIT_NANOSECONDS, "of thread time", "wall", "nanoseconds",
			"time of all threads, waiting ones too" },
	[MODE_ALLOCATIONS] = { "allocations", UNIT_BYTES, "allocated", "alloc_space", "bytes",
			       "bytes, by where they were allocated and by type" },
	[MODE_EXCEPTIONS] = { "exceptions", UNIT_COUNT, "thrown", "exceptions", "count",
			      "throws, by where they were thrown and by type" },
	[MODE_LOCKS] = { "locks", UNIT_NANOSECONDS, "waited for locks", "delay", "nanoseconds",
			 "time waited for locks, by where the waiter was" },
	[MODE_HOLDERS] = { "holders", UNIT_NANOSECONDS, "waited for these holders of locks",
			   "caused_delay", "nanoseconds",
			   "the same time, by where the lock's holder was" },
	[MODE_DEADLOCKS] = { "deadlocks", UNIT_NANOSECONDS, "in deadlocks", "deadlock",
			     "nanoseconds", "time of threads that wait for each other" },
	[MODE_GROWTH] = { "growth", UNIT_BYTES, "of growth in the heap", "growth", "bytes",
			  "bytes that the heap gained and kept, by type" },
	[MODE_CRASH] = { "crash", UNIT_COUNT, "crashed", "crashes", "count",
			 "the last stack of a process that crashed" },
	[MODE_AWAITS] = { "awaits", UNIT_NANOSECONDS, "awaited", "await", "nanoseconds",
			  "time that requests and other async work were suspended, by await" },
};

const struct mode_entry *mode_entry(enum mode mode)
{
	return &entries[mode];
}

enum mode mode_parse(const char *name)
{
	for (enum mode mode = MODE_CPU; mode < N_MODES; mode++)
		if (!strcasecmp(name, entries[mode].name))
			return mode;
	return MODE_NONE;
}

struct units_text mode_amount(enum mode mode, uint64_t amount)
{
	if (entries[mode].unit != UNIT_COUNT)
		return entries[mode].unit == UNIT_BYTES ? units_size(amount)
							: units_duration(amount);
	struct units_text count;
	snprintf(count.text, sizeof(count.text), "%ju", (uintmax_t)amount);
	return count;
}
