/*
 * Turns the chunks of successive segments into the samples of one range. It does no I/O.
 *
 * Invariants, whatever the chunks hold:
 * - Samples are in time order and within the range, and the first ones give every thread's state.
 * - Time that no chunk accounts for is ACTIVITY_LOST, so that no sample is stretched over it.
 * - Every thread is ended at the end of the range, unless a live stream continues it.
 */
#pragma once

#include "base/charge.h"
#include "daemon/recorder/decoder.h"
#include "daemon/recorder/summary.h"

struct player_options {
	uint64_t start_ns, end_ns;
	uint64_t interval_ns;
	enum mode mode;
	bool continues; /* a live stream follows, so threads are not ended */
	struct payer payer;
	/* Events are given out as they are met, within player_next(), cut to this range. */
	struct event_sink events;
	uint64_t events_from_ns, events_until_ns;
};

struct player;

/* The player adds the gaps and damage that it finds to the summary's counts. */
int player_new(struct player **out, const struct player_options *options,
	       struct history_summary *summary);
void player_free(struct player *player);

/* After -EAGAIN, call one of these two. The list of chunks must last until the next -EAGAIN. */
void player_give_segment(struct player *player, const struct buffer *chunks);
void player_give_end(struct player *player);
/* Returns as history_reader_next() does. */
int player_next(struct player *player, struct sample *sample);
