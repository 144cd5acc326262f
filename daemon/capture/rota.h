/*
 * Shares one hardware breakpoint among the sites that want it, and sets how long it stays on.
 *
 * A busy site is reached thousands of times a second, and each hit costs its thread microseconds.
 * Taking the next hit after a pause would favour whatever starts a burst. So time is cut into
 * turns. Each turn goes to one site, drawn at random, and has one window at a random place, just
 * long enough for a few hits. Every hit in the window is sampled, and stands for all those that
 * were as likely to be: the turn's length, over the window's length and the site's chance.
 *
 * The start of a collection needs no weight, so that site gets no turns. It is a filler, which has
 * the breakpoint between windows.
 */
#pragma once

#include "base/clock.h"
#include "bpf/site.h"

#include <stdbool.h>
#include <stddef.h>

#define ROTA_HITS_PER_TURN 4
#define ROTA_MIN_TURN_NS (80 * NS_PER_MS)
#define ROTA_MAX_TURN_NS NS_PER_SECOND
#define ROTA_MIN_WINDOW_NS (100 * NS_PER_US)
#define ROTA_CLAIM_LASTS_NS (5 * NS_PER_SECOND)

/* A target's wish to have one site sampled. */
struct claim {
	uint32_t target_id;
	struct site site;
	double rate;	   /* the hits in a second that the target's counter suggests */
	double storm_rate; /* of another of the target's sites, whose storm causes these hits too */

	/* The rota keeps these. */
	uint64_t renewed_ns;
	double n_expected, n_seen;
	double share; /* of the hits of all the copies of this code */
};

struct turn {
	uint32_t target_id;
	struct site site;
	uint64_t length_ns, delay_ns, window_ns; /* the window starts after the delay */
	double factor;				 /* how many hits each sample stands for */
	uint32_t filler_target_id;
	struct site filler; /* its address is 0 if there is none */
};

/* Empty when zeroed. */
struct rota {
	struct claim *claims;
	size_t count, capacity;
	unsigned short random[3];
};

void rota_deinit(struct rota *rota);
/* Adds the claim, or renews it. Returns whether a turn that was planned before is now too long. */
bool rota_claim(struct rota *rota, const struct claim *claim, uint64_t now_ns);
void rota_withdraw(struct rota *rota, uint32_t target_id);
/* False if no claim has been renewed lately. `slowdown` makes turns longer. */
bool rota_plan(struct rota *rota, uint64_t now_ns, unsigned slowdown, struct turn *turn);
/* Says how many hits the turn's window had, and for how long it was really open. */
void rota_learn(struct rota *rota, const struct turn *turn, uint64_t open_ns, uint64_t n_hits);
