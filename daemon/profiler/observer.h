/* Unwinds captured stacks into observations for a timeline, and counts complete and lost ones. */
#pragma once

#include "bpf/records.h"
#include "daemon/causes/inspector.h"
#include "daemon/profiler/counters.h"
#include "daemon/profiler/stack_copies.h"
#include "daemon/profiler/timeline.h"
#include "daemon/unwind/unwinder.h"

#include <stdatomic.h>

#define N_RECENT_STACKS 64

/* Set `unwinder` and zero the rest. */
struct observer {
	struct unwinder *unwinder;
	struct inspector inspector; /* the observer uses it, and its owner sets it up and ends it */
	struct observation *observations; /* each holds a reference to its stack */
	size_t n_observations, capacity;
	struct stack *recent_stacks[N_RECENT_STACKS]; /* borrowed from those, by hash */
	struct sample_counters counters;
	/* Each stack sets it and the event loop clears it, to tell a slow batch from a hang. */
	atomic_bool has_advanced;

	/* Only in the observer of a lane, which uses the inspector of its target's main one. */
	struct walker *walker;
	struct observer *main;
};

void observer_deinit(struct observer *observer);
/* Forgets the observations and the counts. */
void observer_clear(struct observer *observer);
/* Moves the observations and the counts of `other` here. */
void observer_take(struct observer *observer, struct observer *other);
/*
 * Adds `observation` with the stack that `input` unwinds to, or with none if `input` is NULL.
 * `long_wait` is NULL unless the thread still waits.
 */
void observer_add(struct observer *observer, struct observation observation,
		  const struct unwind_input *input, const struct open_wait *long_wait);
/* The memory from `next` to `records_end` is prefetched during the walk. */
void observer_add_record(struct observer *observer, struct stack_copies *copies,
			 const struct record *record, size_t size, const void *next,
			 const uint8_t *records_end);

/* The thread, time and activity of a record that is no event, without its stack. */
struct observation observation_of_record(const struct record *record);
