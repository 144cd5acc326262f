/*
 * Turns the pieces of successive segments into the samples of one range: opens with every thread's
 * state, marks the time that no piece accounts for, and closes every thread. It does no I/O.
 */
#pragma once

#include "daemon/recorder/decoder.h"
#include "daemon/recorder/history_reader.h"

struct player_options {
	uint64_t start_ns, end_ns;
	uint64_t interval_ns;
	enum mode mode;
	bool continues; /* a live stream follows, so threads are not ended */
};

struct player;

/* Adds what it finds to the summary's counts. */
int player_new(struct player **out, const struct player_options *options,
	       struct history_summary *summary);
void player_free(struct player *player);

/* Both answer -EAGAIN. The list of pieces must last until the next -EAGAIN. */
void player_give_segment(struct player *player, const struct buffer *pieces);
void player_give_end(struct player *player);
/* As history_reader_next(). */
int player_next(struct player *player, struct sample *sample);
