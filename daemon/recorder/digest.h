/*
 * A digest is a segment in brief, so that a day of history can be read in a second. It has the same
 * form as the segment's samples, and a reader takes it in their place.
 *
 * It holds every thread's state at a few instants. All threads are seen at the same instants, so a
 * lock's waiters still meet its holder. Totals, such as the metrics, are added up and stay exact.
 * Of allocations and throws it keeps a few samples, which carry the weight of those left out.
 */
#pragma once

#include "daemon/recorder/encoder.h"

/* The golden ratio keeps the instants out of step with work that recurs every so many seconds. */
#define DIGEST_INTERVAL_NS (1618 * NS_PER_MS)

#define N_DIGEST_PICKS (EVENT_THROW - EVENT_SMALL_ALLOCATION + 1)

/* Empty when zeroed. Each event that it holds has a reference to its stack. */
struct digest {
	struct encoder encoder;
	struct map changed_tids; /* since the last instant */
	uint64_t next_instant_ns;

	struct event_list sums;
	struct map sum_positions; /* by kind and stack: the index plus one */
	uint64_t sums_due_ns;

	struct event picks[N_DIGEST_PICKS];
	uint64_t n_candidates[N_DIGEST_PICKS]; /* that each was picked from; 0 without a pick */
	uint64_t picks_due_ns;
	unsigned short random[3];

	uint64_t census_due_ns, fall_bytes; /* the second is of the censuses that were left out */
	bool keeps_census;
};

void digest_deinit(struct digest *digest);
/* Call it before `samples`, the segment's own encoder, is given the sample. */
void digest_add(struct digest *digest, const struct encoder *samples, const struct sample *sample);
void digest_add_event(struct digest *digest, const struct event *event);
/* Brings `digest->encoder` up to the end of `samples`, with all that was held back. */
void digest_settle(struct digest *digest, const struct encoder *samples);
