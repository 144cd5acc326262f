/*
 * The path of one target's samples: from its entry in the BPF tables, through an inbox and a batch,
 * to its publisher. It counts every sample that is lost on the way. For the event loop only.
 *
 * There are two kinds of batch. A cycle's batch follows a scan of the target's threads, so it knows
 * up to what time nothing is missing, and samples are given out up to then. An early batch only
 * unwinds what the inbox holds, while the code is still there to be read.
 *
 * From a call that returns true until pipeline_finish_batch(), the batch belongs to a worker.
 */
#pragma once

#include "daemon/profiler/causes.h"

/* What the pipelines of all targets add up to. */
struct pipeline_totals {
	struct sample_counters counters;
	uint64_t cost_ns; /* the daemon's CPU time that fewer ticks would reduce */
	/* Its other time in cycles and batches, until the governor takes it. */
	uint64_t upkeep_ns, warm_up_ns;
	/* As of the latest cycle. */
	unsigned n_targets;
	double looked_at_per_cpu; /* targets whose requests want looks */
};

struct pipeline {
	struct captured_target *captured; /* NULL once capture has ended */
	struct inbox inbox;
	struct batch batch;
	struct publisher publisher;
	struct causes causes;
	struct sample_counters *counters; /* the target's */
	struct pipeline_totals *totals;
	struct open_wait *reported_waits; /* as of this cycle's scan */
	size_t n_reported_waits, reported_capacity;

	uint64_t period_ns;
	uint64_t waits_since_ns; /* 0 while waits are not followed */
	uint64_t cycle_ns;	 /* when the latest cycle began that the pipeline took part in */
	uint64_t new_code_ns;	 /* when a batch last met a method that no earlier one had */
	uint64_t warm_up_ns;	 /* what is left of the CPU time for filling its caches */
	bool must_follow_threads;
	bool runs_freeable_code;
};

void pipeline_init(struct pipeline *pipeline, const struct publisher_hooks *hooks,
		   struct payer payer, struct sample_counters *counters,
		   struct cause_status *causes, struct pipeline_totals *totals);
void pipeline_deinit(struct pipeline *pipeline);
/* Says how the target's threads are read and unwound. Not while a worker has the batch. */
void pipeline_set_source(struct pipeline *pipeline, const struct thread_source *source,
			 struct unwinder *unwinder);
/* Applies the publisher's demand. Returns the interval at which the target is now sampled, or 0. */
uint64_t pipeline_set_rate(struct pipeline *pipeline, uint64_t timer_interval_ns,
			   bool can_follow_waits);

void pipeline_add_record(struct pipeline *pipeline, const struct record *record, size_t size);
void pipeline_collect_kernel_losses(struct pipeline *pipeline, uint64_t now_ns);

/* The steps of a cycle, in order. `wait` is as for a thread_visitor. */
void pipeline_begin_cycle(struct pipeline *pipeline, uint64_t now_ns);
void pipeline_note_thread(struct pipeline *pipeline, const struct open_wait *wait,
			  bool is_reported);
/* Before the ring is drained, since that may hold the end of such a wait. */
void pipeline_find_wakeups(struct pipeline *pipeline);
/* Returns whether the batch must be run. If it has no work, the samples are given out at once. */
bool pipeline_end_cycle(struct pipeline *pipeline);

/* Returns whether there is anything for an early batch to do, and the batch must be run. */
bool pipeline_start_early_batch(struct pipeline *pipeline);
void pipeline_finish_batch(struct pipeline *pipeline);
/* For a target whose job hangs: its subscribers go on without it, and see the time as lost. */
void pipeline_skip_to(struct pipeline *pipeline, uint64_t now_ns);
