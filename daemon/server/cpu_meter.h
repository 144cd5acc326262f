/*
 * Measures how much CPU time the whole daemon has taken lately, whatever it was for. The governor's
 * figure covers sampling alone, and leaves out dumps and forwarded events.
 *
 * The meter has no timer, so an idle daemon stays asleep. Instead the event loop ticks it after
 * every turn, and the meter keeps two readings that are at least a second apart.
 */
#pragma once

#include <stdint.h>

struct cpu_reading {
	uint64_t time_ns, cpu_ns;
};

/* Zero it, and tick it once at the start. */
struct cpu_meter {
	struct cpu_reading older, newer;
};

void cpu_meter_tick(struct cpu_meter *meter);
/* As a fraction of all online CPUs: over about the last second, or since the daemon fell idle. */
double cpu_meter_share(const struct cpu_meter *meter);
