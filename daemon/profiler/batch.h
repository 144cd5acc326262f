/*
 * All the work on one target that may block: unwinding its capture records, reading its long waits
 * and its counters, and naming addresses. The event loop fills in the work, a worker runs it, and
 * the event loop then reads the results. Only one of them has the batch at any time.
 */
#pragma once

#include "daemon/profiler/lanes.h"
#include "daemon/profiler/long_waits.h"
#include "daemon/profiler/naming.h"

struct batch {
	struct thread_source source;
	struct stack_copies stack_copies;
	struct lanes lanes;

	/* The work. */
	struct inbox inbox;
	struct long_waits long_waits;
	struct naming_queue namings;
	bool follow_threads; /* those that were already waiting when waits became wanted */
	bool warm_up;
	bool is_metered, closes_span; /* these ask for the totals, and for the levels too */
	struct exit_note exit;	      /* it has a time if the batch is to report the exit */
	struct look_order look;
	bool must_look;	   /* even if there is no other work */
	bool saves_memory; /* the caches that new code fills are not kept */
	uint64_t period_ns;

	/* The results. */
	uint64_t complete_until_ns; /* no later batch has anything older; the worker may lower it */
	struct observer observer;
	struct values reading;
	uint64_t read_ns;
	int follow_result;
	bool saw_freeable_code, saw_new_code;
	uint64_t static_tls_bytes;
	uint64_t cost_ns, upkeep_ns; /* as in struct pipeline_totals */
};

void batch_deinit(struct batch *batch);
bool batch_has_work(const struct batch *batch);
void batch_run(struct batch *batch);
/* Forgets the work and its results, other than the namings. */
void batch_clear(struct batch *batch);
