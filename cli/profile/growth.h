/*
 * Tells from a series of censuses which types of the heap grow and do not come back.
 *
 * A type grows if it gains, beyond what sampling could explain, from the first third of the
 * censuses to the second and again to the last. So a cache that filled once does not count. A type
 * that ever falls sharply is garbage at least in part. It is judged by its lowest points up to the
 * last full collection, and must gain more in each step than it ever fell. Censuses are too rare to
 * catch every fall, so each step must also exceed the type's share of the whole heap's largest one.
 */
#pragma once

#include "cli/profile/profile.h"

#define GROWTH_MIN_CENSUSES 6
#define GROWTH_MIN_BYTES (2 << 20)
#define GROWTH_MAX_POINTS (4 << 20) /* later censuses are left out */
#define GROWTH_MAX_TYPES 1024	    /* and so are further types */

/* Empty when zeroed. */
struct growth {
	struct census_summary {
		uint64_t time_ns, step_bytes, n_full_collections;
		uint64_t bytes, fall_bytes; /* of all types; see CENSUS_FALL_BYTES */
	} * censuses;
	size_t n_censuses, censuses_capacity;
	struct census_point {
		uint32_t state, census;
		uint64_t bytes;
	} * points;
	size_t n_points, points_capacity;
	uint64_t n_samples;
};

/* Results are as in profile.h. */
void growth_deinit(struct growth *growth);
int growth_add_census(struct growth *growth, uint64_t time_ns, const struct values *values);
/* For the latest census. `state` is of MODE_GROWTH. */
int growth_add_type(struct growth *growth, uint32_t state, const struct values *values);
/* Adds what has grown to the profile, and forgets the censuses. */
int growth_finish(struct growth *growth, struct profile *profile);
