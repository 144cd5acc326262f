/*
 * Moves samples from the kernel to the targets' pipelines, a few times a second.
 *
 * A cycle first scans the table of threads for waits that have not ended, then drains the ring, and
 * then gives the share of each target that is due to a worker. That order leaves no wait
 * unaccounted for. If the scan does not find a thread waiting, its last wait has ended, so that
 * wait's record is in the ring. If the scan does find it waiting, the target's samples are held
 * back until the wait's stack is known.
 */
#pragma once

#include "daemon/profiler/discovery.h"
#include "daemon/profiler/rate.h"

struct cycle {
	struct target_set *targets;
	struct rate_control *rate;
	struct discovery *discovery;
	sd_event_source *timer, *ring_source;
};

int cycle_init(struct cycle *cycle, struct target_set *targets, struct rate_control *rate,
	       struct discovery *discovery);
void cycle_deinit(struct cycle *cycle);
/* Has a cycle run within `delay_ns` at the latest. */
void cycle_schedule(struct cycle *cycle, uint64_t delay_ns);
