/* One .NET process, from its discovery to its exit or exec. For the event loop only. */
#pragma once

#include "daemon/unwind/unwinder.h"

enum target_state {
	TARGET_STARTING,    /* its runtime is not up yet */
	TARGET_READY,	    /* it can be subscribed to */
	TARGET_STALLED,	    /* as ready, but a read of it has missed its deadline */
	TARGET_UNSUPPORTED, /* runtime.reason says why */
};

enum loss {
	LOSS_RING_FULL,	   /* the kernel's ring had no room */
	LOSS_BACKLOG,	   /* unwinding fell too far behind */
	LOSS_CROWDED_SLOT, /* a thread had more samples than the grid has slots */
	LOSS_THREAD_LIMIT, /* a wait of a thread past the limit of followed threads */
	LOSS_WAIT_STACK,   /* a wait is there, but without its stack */
	N_LOSSES,
};

struct profile_counters {
	uint64_t n_samples; /* stacks that were captured and unwound */
	uint64_t n_unreadable_modes;
	uint64_t n_with_unknown_frames;
	uint64_t n_stops[N_UNWIND_STOPS];
	uint64_t n_lost[N_LOSSES];
	uint64_t cpu_ns[3]; /* by enum sample_type */
};

struct target_status {
	uint64_t id; /* never reused while the daemon runs; new after exec */
	enum target_state state;
	struct process_info process;
	struct runtime_info runtime;
	uint64_t interval_ns; /* of the capture now in force, or 0 */
	struct profile_counters counters;
};

struct target;

const struct target_status *target_status(const struct target *target);
/* Valid while the caller holds a reference or a subscription. */
const struct process *target_process(const struct target *target);
/* Every subscriber has been given its samples before this time. */
uint64_t target_settled_until(const struct target *target);

struct target *target_ref(struct target *target);
void target_unref(struct target *target);
DEFINE_CLEANUP(struct target *, target_unref)

/* Names for status output and metrics, such as "ring_full" and "too_deep". */
const char *loss_name(enum loss loss);
const char *unwind_stop_name(enum unwind_stop stop);
