/* Adds the daemon's events to a profile: allocations, throws, censuses, metrics and exits. */
#pragma once

#include "cli/profile/estimate.h"
#include "cli/profile/growth.h"

#define CAUSE_READER_MAX_PROCESSES 8192

/* An event, with its stack and its thread in the profile, and its times in the profile's terms. */
struct placed_cause {
	enum event_kind kind;
	uint32_t source;
	uint64_t from_ns, until_ns;
	const struct values *values;
	int node; /* or ESTIMATE_LEFT_OUT */
	uint32_t thread;
};

/* Set `profile`, and zero the rest. */
struct cause_reader {
	struct profile *profile;
	bool lists_requests; /* see struct loader_options */
	struct map by_source;
};

/* Results are as in profile.h. */
void cause_reader_deinit(struct cause_reader *reader);
int cause_reader_add(struct cause_reader *reader, const struct placed_cause *cause);
/* Adds what has been held back for later events. More may follow. */
int cause_reader_finish(struct cause_reader *reader);
