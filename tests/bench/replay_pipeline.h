/*
 * Sends records through a target's real pipeline, as the event loop would: into the inbox, through
 * a batch, the timeline and the resamplers, to the encoders of a session at 1 ms and of the
 * recorder at 10 ms. The session's bytes go to a socket.
 */
#pragma once

#include "daemon/native/cache.h"
#include "daemon/process/process.h"
#include "tests/bench/replay_records.h"

struct replay_result {
	uint64_t n_samples, n_lost; /* that the session got; and that were lost anywhere */
	uint64_t digest;	    /* of each sample's thread, tick and stack */
	uint64_t elapsed_ns, batches_ns;
	uint64_t loop_cpu_ns, cpu_ns; /* of the event loop's thread; and of all threads */
	unsigned n_lanes;	      /* the most that there were */
};

struct replay_source {
	const struct process *process;
	struct native_cache *natives;
	const struct replay_records *records;
};

/* As fast as it goes, in that many lanes: once from empty caches, and then once more. */
int replay_at_full_speed(const struct replay_source *source, unsigned n_lanes,
			 struct replay_result results[2]);
/* From empty caches, a tick every millisecond, again and again for that long. */
int replay_in_real_time(const struct replay_source *source, uint64_t duration_ns,
			struct replay_result *result);
