/*
 * Shares the records of a batch between several threads, for a target that would keep one too busy.
 *
 * A lane is one such thread's part. The worker that has the batch runs the first lane, starts a
 * thread for each of the others, and waits for them. So the target still has one job at a time.
 * Nearly every target has no lanes, and its worker unwinds the records without any lock.
 *
 * Invariants:
 * - In a batch, all the records of one thread take the same lane, and keep their order.
 * - A stack is the same whichever lane it takes: see daemon/unwind/steps.h.
 * - The further threads, and the lanes' memory, are charged to the target's user.
 */
#pragma once

#include "daemon/profiler/inbox.h"
#include "daemon/profiler/observer.h"

#define LANES_MAX 8	    /* of one target */
#define LANE_THREADS_MAX 64 /* the capacity of RESOURCE_LANE_THREADS */

struct lanes {
	struct lane *items[LANES_MAX];
	unsigned count; /* 0, or at least 2 */
	unsigned limit;
	struct charge threads;
	uint64_t window_start_ns, window_cpu_ns;
};

/* There will be at most one lane for each CPU that the daemon may use. */
void lanes_init(struct lanes *lanes, struct payer payer);
/* Leaves it empty and usable. */
void lanes_deinit(struct lanes *lanes);
/* Stops short of `count` at the limit, and at the user's share. One lane is the same as none. */
void lanes_resize(struct lanes *lanes, struct observer *observer, unsigned count);
/*
 * As observer_add_record() for all of the inbox. Returns the CPU time that other threads than the
 * caller's have taken.
 */
uint64_t lanes_observe(struct lanes *lanes, struct observer *observer, struct stack_copies *copies,
		       const struct inbox *inbox);
/* Adds or removes lanes, by how busy they have lately been. */
void lanes_adapt(struct lanes *lanes, struct observer *observer, uint64_t now_ns);
