/*
 * Puts samples, which arrive in time order, and the runtime's events, which do not, into one order.
 *
 * Invariants:
 * - Everything that is added reaches the sink exactly once, in time order among what is held. Equal
 *   times keep their order of arrival, samples first.
 * - An event is held until its stack has been named, or until naming is given up.
 */
#pragma once

#include "daemon/export/stream.h"

#define MERGE_NAMES_PER_BATCH 4096 /* distinct addresses, give or take one stack */

struct merge;

struct merge_sink {
	void (*sample)(void *userdata, const struct sample *sample);
	void (*event)(void *userdata, const struct forwarded_event *event);
};

int merge_new(struct merge **out, const struct merge_sink *sink, void *userdata);
void merge_free(struct merge *merge);
DEFINE_CLEANUP(struct merge *, merge_free)

int merge_add_sample(struct merge *merge, const struct sample *sample);
/* Copies the payload and the stack. */
int merge_add_event(struct merge *merge, const struct nettrace_event *event, bool takes_weight,
		    const uint64_t *stack, size_t n_frames);
size_t merge_held_bytes(const struct merge *merge);

/* The addresses that the next events need named, or 0. One batch at a time may be open. */
size_t merge_open_batch(struct merge *merge, const uint64_t **addresses);
/* One function for each address of the batch. [unknown] leaves the address as it is. */
void merge_close_batch(struct merge *merge, const struct function *const *functions, size_t count);
/* Lets all events that are held go with their addresses unnamed. A late answer is ignored. */
void merge_forgo_names(struct merge *merge);

/* Gives the sink all up to `time_ns`, but nothing past an event that waits for names. */
void merge_release(struct merge *merge, uint64_t time_ns);
