#include "daemon/profiler/pace.h"

#include "base/clock.h"
#include "base/hash.h"

/* Code that can be freed must be named before it is. */
#define FREEABLE_CODE_NS (25 * NS_PER_MS)
#define FOREGROUND_NS (80 * NS_PER_MS)
/* Requests are looked at once a cycle, whose length varies so as to follow no rhythm of theirs. */
#define REQUESTS_NS (110 * NS_PER_MS)
#define REQUESTS_SPREAD_NS (30 * NS_PER_MS)
/* With many servers, each gets fewer looks. Its rates need more than two a second. */
#define LOOKS_PER_CPU_SECOND 40
#define CROWDED_REQUESTS_NS (340 * NS_PER_MS)
/* A worker may come late to one look, and not to the next. */
#define LOOK_MARGIN_NS (40 * NS_PER_MS)
/* A method that is sampled for the first time can be named only while its process lives. */
#define NEW_CODE_NS (200 * NS_PER_MS)
#define NEW_CODE_LASTS_NS (2 * NS_PER_SECOND)
#define STEADY_NS (500 * NS_PER_MS)

/* A cycle that came before the next look is allowed would be wasted. */
static uint64_t pace_of_looks(const struct pipeline *pipeline)
{
	const struct causes *causes = &pipeline->causes;
	uint64_t cycle_ns = pipeline->cycle_ns;
	uint64_t turn_ns = (uint64_t)(pipeline->totals->looked_at_per_cpu * NS_PER_SECOND /
				      LOOKS_PER_CPU_SECOND);
	uint64_t least_ns = MIN(MAX(turn_ns, REQUESTS_NS), CROWDED_REQUESTS_NS);
	uint64_t from_ns = causes->next_look_ns > cycle_ns ? cycle_ns : causes->looked_ns;
	uint64_t gap_ns = causes->next_look_ns - MIN(from_ns, causes->next_look_ns);
	return MAX(gap_ns + LOOK_MARGIN_NS, least_ns) + hash_mix(0, cycle_ns) % REQUESTS_SPREAD_NS;
}

uint64_t pace_of(const struct pipeline *pipeline)
{
	if (pipeline->runs_freeable_code)
		return FREEABLE_CODE_NS;
	if (pipeline->publisher.demand.foreground)
		return FOREGROUND_NS;
	bool has_new_code = pipeline->cycle_ns < pipeline->new_code_ns + NEW_CODE_LASTS_NS;
	uint64_t pace_ns = has_new_code ? NEW_CODE_NS : STEADY_NS;
	return pipeline->causes.wants_looks ? MIN(pace_of_looks(pipeline), pace_ns) : pace_ns;
}
