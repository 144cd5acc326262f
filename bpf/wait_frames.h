/*
 * Recognises the kernel stack of a wait that has been seen before.
 *
 * A kernel without frame pointers takes over a microsecond to unwind its own stack, while nearly
 * all waits end in a few ways. A return address tells the size of its frame, so two stacks are the
 * same if they hold the same return addresses at the same places. This is plain arithmetic, so that
 * unit tests can run it.
 *
 * Each system call puts a random gap before the outermost frame, so that one is looked for in the
 * last word. It alone may tell which interrupt a thread was preempted in.
 */
#pragma once

#include "bpf/mask.h"

/* All three are powers of two. */
#define WAIT_STACK_WORDS 256
#define KNOWN_WAIT_FRAMES 16
#define N_KNOWN_WAITS 8
/* The words start in the tracepoint's frame, which is smaller than this. */
#define FIRST_PLACE_MAX 8

struct known_wait {
	__u64 n_frames; /* 0 in an unused entry */
	__u64 frames[KNOWN_WAIT_FRAMES];
	__u8 places[KNOWN_WAIT_FRAMES]; /* indexes of words; those before `first` have none */
	__u64 first;
};

struct wait_frames {
	struct known_wait known[N_KNOWN_WAITS];
	struct known_wait candidate;
	__u64 n_unknown, n_learnt;
	__u64 n_words;
	__u64 words[WAIT_STACK_WORDS]; /* of the present wait, innermost first */
};

#ifdef __bpf__
/* The verifier checks a global function once, and not again for each path that leads to it. */
#define WAIT_FRAMES_FUNCTION __noinline
#else
#define WAIT_FRAMES_FUNCTION static inline
#endif

static inline __attribute__((always_inline)) int
wait_frames_end_alike(const struct wait_frames *self, const struct known_wait *wait)
{
	return self->n_words > 0 && wait->n_frames > 0 &&
	       self->words[PROBE_MASK(self->n_words - 1, WAIT_STACK_WORDS - 1)] ==
		       wait->frames[PROBE_MASK(wait->n_frames - 1, KNOWN_WAIT_FRAMES - 1)];
}

WAIT_FRAMES_FUNCTION int wait_frames_match(const struct wait_frames *self, __u64 index)
{
	if (!self)
		return 0;
	const struct known_wait *known = &self->known[PROBE_MASK(index, N_KNOWN_WAITS - 1)];
	for (__u64 i = 0; i + 1 < KNOWN_WAIT_FRAMES && i + 1 < known->n_frames; i++) {
		__u8 place = known->places[i];
		if (i >= known->first &&
		    (place >= self->n_words || self->words[place] != known->frames[i]))
			return 0;
	}
	return wait_frames_end_alike(self, known);
}

/* Each word that equals the address adds WAIT_STACK_WORDS and its place to the result. */
WAIT_FRAMES_FUNCTION int wait_frames_search(const struct wait_frames *self, __u64 address)
{
	int sum = 0;
	for (__u64 i = 0; self && i < WAIT_STACK_WORDS && i < self->n_words; i++) {
		/* No branch depends on a word, or the verifier would try every combination. */
		__u64 difference = self->words[i] ^ address;
		__u64 is_other = (difference | -difference);
		asm volatile("" : "+r"(is_other));
		is_other >>= 63;
		asm volatile("" : "+r"(is_other));
		sum += (int)((is_other - 1) & (WAIT_STACK_WORDS + i));
	}
	return sum;
}

/*
 * Remembers the candidate, whose frames are the present wait's. Earlier calls leave old copies of
 * return addresses behind, so a stack that holds one of them twice is not used.
 */
WAIT_FRAMES_FUNCTION int wait_frames_learn(struct wait_frames *self)
{
	if (!self || self->candidate.n_frames < 2 || self->candidate.n_frames > KNOWN_WAIT_FRAMES)
		return 0;
	struct known_wait *wait = &self->candidate;
	int outer_place = WAIT_STACK_WORDS;
	wait->first = wait->n_frames - 1;
	for (int n = 0; n < KNOWN_WAIT_FRAMES && wait->first > 0; n++) {
		__u64 i = PROBE_MASK(wait->first - 1, KNOWN_WAIT_FRAMES - 1);
		int place = wait_frames_search(self, wait->frames[i]) - WAIT_STACK_WORDS;
		if (place < 0 || place >= outer_place)
			break;
		wait->places[i] = (__u8)(outer_place = place);
		wait->first = i;
	}
	if (outer_place >= FIRST_PLACE_MAX || !wait_frames_end_alike(self, wait))
		return 0;
	self->known[PROBE_MASK(self->n_learnt++, N_KNOWN_WAITS - 1)] = *wait;
	return 1;
}
