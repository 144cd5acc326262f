/* Adds up one mode of a profile by the place that a user would change, by subject and by thread. */
#pragma once

#include "cli/profile/profile.h"

/* What places are told apart by. */
enum {
	PLACE_BY_FRAME = 1,
	PLACE_BY_SUBJECT = 2,
	PLACE_BY_THREAD = 4, /* by name, or by id if it has none */
	PLACE_BY_TID = 8,
};

/* What a place is not told apart by is that of its heaviest part. */
struct place {
	const struct profile_frame *frame;   /* the application's innermost, or else any; or NULL */
	const struct profile_frame *subject; /* see profile_is_subject(); or NULL */
	const struct profile_thread *thread;
	uint32_t state;
	uint64_t amount, heaviest;
};

/* Empty when zeroed. It points into the profile. */
struct places {
	struct place *items; /* the heaviest first */
	size_t count, capacity;
	uint64_t total;
};

typedef bool frame_test(const struct profile_frame *frame);

void places_deinit(struct places *places);
/* Unless `is_needed` is NULL, only stacks with such a frame count. 0 or -ENOMEM. */
int places_find(struct places *places, const struct profile *profile, enum mode mode, unsigned by,
		frame_test *is_needed);

/* Sets "method", "file" and "line" in JSON. Each is null if `frame` is NULL or lacks it. */
void place_set(json_t *object, const struct profile_frame *frame);
/* Appends such a place as profile_append_frame() would. */
void place_append(struct buffer *out, const json_t *object);
