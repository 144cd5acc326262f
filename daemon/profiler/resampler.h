/*
 * Turns a timeline's changes of state into samples at the instants of one subscriber's own grid.
 * The work is in proportion to the number of changes, so a parked thread costs nothing.
 */
#pragma once

#include "daemon/model/sample.h"

#include <stdbool.h>

/* A little over the nominal interval, so that ticks never lock step with a periodic workload. */
static inline uint64_t grid_period(uint64_t interval_ns)
{
	/* 1000/997, rounded so that the grids of whole milliseconds share their instants. */
	return interval_ns + interval_ns * 3009 / 1000000;
}

/* About what a resampler holds for each thread. */
#define RESAMPLER_BYTES_PER_THREAD 128

/* Set the first group of fields and zero the rest. */
struct resampler {
	uint64_t start_ns; /* each thread's state is also read just after this */
	uint64_t period_ns;
	bool waits; /* if false, waits become ACTIVITY_OFF_CPU */
	void (*emit)(void *userdata, const struct sample *sample);
	void *userdata;

	uint64_t n_lost;
	struct map threads;
	struct resampled_thread *changed;
	uint64_t due_ns; /* the instant at which the changed threads are read */
};

void resampler_deinit(struct resampler *resampler);
void resampler_add(struct resampler *resampler, const struct sample *change);
/* Every change before `time_ns` has been added. */
void resampler_advance(struct resampler *resampler, uint64_t time_ns);
/* Closes every thread's last sample. */
void resampler_finish(struct resampler *resampler, uint64_t time_ns);
