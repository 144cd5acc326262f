#include "daemon/server/cpu_meter.h"

#include "base/cleanup.h"
#include "base/clock.h"

#define READING_INTERVAL_NS NS_PER_SECOND
/* The daemon works in cycles of up to 500 ms, so a shorter window would mostly show their phase. */
#define SHORTEST_WINDOW_NS NS_PER_SECOND

static struct cpu_reading read_now(void)
{
	return (struct cpu_reading){ clock_now(), clock_read(CLOCK_PROCESS_CPUTIME_ID) };
}

void cpu_meter_tick(struct cpu_meter *meter)
{
	if (meter->newer.time_ns && clock_now() < meter->newer.time_ns + READING_INTERVAL_NS)
		return;
	struct cpu_reading now = read_now();
	meter->older = meter->newer.time_ns ? meter->newer : now;
	meter->newer = now;
}

double cpu_meter_share(const struct cpu_meter *meter)
{
	struct cpu_reading now = read_now();
	const struct cpu_reading *then = now.time_ns - meter->newer.time_ns >= SHORTEST_WINDOW_NS
						 ? &meter->newer
						 : &meter->older;
	return (double)(now.cpu_ns - then->cpu_ns) / (double)MAX(now.time_ns - then->time_ns, 1) /
	       (double)sysconf(_SC_NPROCESSORS_ONLN);
}
