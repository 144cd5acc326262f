/*
 * Turns what was observed of a target's threads into changes of state, in time order.
 *
 * Readers weigh a sample by the gap to its thread's next one. So an observation owns whole slots of
 * the capture's grid, and a marker fills the first slot that nothing owns. Observations of one
 * thread arrive in order, but a wait only when it ends: changes are held until the caller knows
 * that nothing older can come.
 */
#pragma once

#include "bpf/cpu_account.h"
#include "daemon/model/sample.h"

#include <stdbool.h>
#include <sys/queue.h>

#define TIMELINE_MAX_THREADS 65536
#define STILL_WAITING UINT64_MAX

struct observation {
	uint32_t tid;
	enum activity activity; /* RUNNING, BLOCKED for any wait, LOST or ENDED */
	enum sample_type type;
	uint64_t period_ns;
	uint64_t from_ns, to_ns; /* on the grid, or STILL_WAITING */
	uint64_t runnable_ns;	 /* from here on a wait was for a CPU */
	struct stack *stack;	 /* a wait without one has that of the thread's STILL_WAITING */
	const char *thread_name; /* NULL: as before */
	struct cpu_account account;
};

/* Empty when zeroed. */
struct timeline {
	uint64_t settled_ns;	/* every change before this has been given out */
	uint64_t lost_until_ns; /* before this, an empty slot is [lost] and not [off-cpu] */
	uint64_t period_ns, period_since_ns;
	struct map threads;
	LIST_HEAD(, timeline_thread) expiring;
	struct timeline_change *changes;
	size_t n_changes, changes_capacity;
	uint64_t n_changes_ever;
	size_t n_frames;		    /* in the stacks that it holds */
	uint64_t switch_ns[N_SAMPLE_TYPES]; /* CPU time that it has added; the owner may reset it */
	uint64_t n_lock_waiters;
	uint64_t lock_wait_ns, lock_waits_until_ns; /* the total of all threads, up to that time */
};

/* Forgets everything, and starts again at `time_ns`. */
void timeline_reset(struct timeline *timeline, uint64_t time_ns);

/* About how much memory it holds. */
size_t timeline_bytes(const struct timeline *timeline);

/* The capture's grid, from `now_ns` on. */
void timeline_set_period(struct timeline *timeline, uint64_t period_ns, uint64_t now_ns);

/*
 * The stack is borrowed. -ERANGE: the sample found no free slot. -ENODATA: the wait was added, but
 * its stack is not known. -ENOSPC, -ENOMEM: there is no room for it.
 */
int timeline_add(struct timeline *timeline, const struct observation *observation);

typedef void timeline_visitor(void *userdata, const struct sample *change);
/* Gives out every change before `time_ns`. */
void timeline_advance(struct timeline *timeline, uint64_t time_ns, timeline_visitor *visit,
		      void *userdata);
/* Gives out each thread's state as of `settled_ns`. */
void timeline_visit_threads(const struct timeline *timeline, timeline_visitor *visit,
			    void *userdata);
