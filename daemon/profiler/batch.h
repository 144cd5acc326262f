/* One target's records, long waits and naming requests, turned into observations on a worker. */
#pragma once

#include "daemon/capture/capture.h"
#include "daemon/profiler/target.h"
#include "daemon/profiler/timeline.h"

#define BATCH_MAX_RECORD_BYTES (16 << 20)

/* A wait that has gone on so long that we fetch its stack instead of waiting for its end. */
struct long_wait {
	uint32_t slot;
	uint32_t tid, daemon_tid;
	uint64_t off_since_ns;
};

struct naming {
	STAILQ_ENTRY(naming) link;
	struct subscription *subscription; /* the event loop's; NULL once that has been freed */
	size_t count;
	const struct function **functions; /* within this allocation */
	uint64_t addresses[];
};
STAILQ_HEAD(naming_queue, naming);

struct batch {
	/* The same for all of a target's batches. */
	const struct capture *capture;
	const struct process *process;
	struct unwinder *unwinder;
	struct thread_probe probe;
	pid_t pid;

	/* To do. */
	struct buffer records;
	struct long_wait *long_waits;
	size_t n_long_waits, long_waits_capacity;
	size_t n_threads;
	struct naming_queue namings;
	bool enrol, warm_up;
	uint64_t period_ns;

	/* Results. */
	uint64_t complete_until_ns; /* no later batch has anything older; running may lower it */
	struct observation *observations;
	size_t n_observations, observations_capacity;
	struct profile_counters counters;
	int enrol_result;
	bool saw_freeable_code;
	uint64_t static_tls_bytes;
	uint64_t cost_ns;
};

void batch_deinit(struct batch *batch);
bool batch_has_work(const struct batch *batch);
void batch_run(struct batch *batch);
/* Forgets the work and its results, other than the namings. */
void batch_clear(struct batch *batch);

/* Appends a record of the ring for a later batch. Returns false if it had to be cut or left out. */
bool batch_append_record(struct buffer *records, const struct record *record, size_t size);
/* Adds their time as lost, without unwinding. Returns how many stacks that threw away. */
size_t batch_give_up_records(struct buffer *records, struct timeline *timeline);

/* For the batch's own parts. Takes `input` apart into a stack, counts it, and adds `seen`. */
void batch_observe(struct batch *batch, struct observation seen, const struct unwind_input *input);
void batch_snapshot_long_waits(struct batch *batch);
/* Unwinds a few threads for nothing, so that a first session does not wait for the tables. */
void batch_warm_up(struct batch *batch);
