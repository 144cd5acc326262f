/*
 * Shares out an exact total, of bytes or of throws, among the samples that were taken of it.
 *
 * A sample's own weight is right on average, but a few of them are not. So samples are gathered in
 * blocks, and each block is scaled to the total that the runtime counted meanwhile. If the samples
 * explain only a small part of it, something went unseen, and the rest is [unsampled] instead of
 * being blamed on them.
 */
#pragma once

#include "cli/profile/profile.h"

#define ESTIMATE_UNSAMPLED "[unsampled]"
#define ESTIMATE_MAX_SCALE 3
#define ESTIMATE_LEFT_OUT (-1) /* in place of a state that the slice does not take */

struct estimated_sample {
	int state;
	uint32_t thread;
	uint64_t time_ns;
	double weight; /* in the mode's unit */
	bool is_by_tick;
};

/* Set `mode` and `root`, and zero the rest. */
struct estimate {
	enum mode mode;
	int root; /* the node under which [unsampled] goes, or ESTIMATE_LEFT_OUT */

	struct estimated_sample *samples;
	size_t count, capacity;
	uint64_t total, from_ns, until_ns;
	uint64_t burst_from_ns, n_in_burst;
	bool is_open, has_storm;
};

/* Results are as in profile.h. */
void estimate_deinit(struct estimate *estimate);
int estimate_add_sample(struct estimate *estimate, struct profile *profile,
			const struct estimated_sample *sample);
int estimate_add_total(struct estimate *estimate, struct profile *profile, uint64_t amount,
		       uint64_t from_ns, uint64_t until_ns);
/* Adds to the profile what has not been yet. */
int estimate_finish(struct estimate *estimate, struct profile *profile);
