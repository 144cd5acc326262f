#include "daemon/profiler/pace.h"

#include "base/clock.h"
#include "base/hash.h"

/* Code that can be freed must be named before it is. */
#define FREEABLE_CODE_NS (25 * NS_PER_MS)
#define FOREGROUND_NS (80 * NS_PER_MS)
/* Requests are looked at once a cycle. Its length varies, so that it follows no rhythm of theirs.
 */
#define REQUESTS_NS (110 * NS_PER_MS)
#define REQUESTS_SPREAD_NS (30 * NS_PER_MS)
/* A method that is sampled for the first time can be named only while its process lives. */
#define NEW_CODE_NS (200 * NS_PER_MS)
#define NEW_CODE_LASTS_NS (2 * NS_PER_SECOND)
#define STEADY_NS (500 * NS_PER_MS)

uint64_t pace_of(const struct pipeline *pipeline)
{
	if (pipeline->runs_freeable_code)
		return FREEABLE_CODE_NS;
	if (pipeline->publisher.demand.foreground)
		return FOREGROUND_NS;
	if (pipeline->causes.wants_looks)
		return REQUESTS_NS + hash_mix(0, pipeline->cycle_ns) % REQUESTS_SPREAD_NS;
	return pipeline->cycle_ns < pipeline->new_code_ns + NEW_CODE_LASTS_NS ? NEW_CODE_NS
									      : STEADY_NS;
}
