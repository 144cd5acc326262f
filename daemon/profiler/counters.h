/* What became of samples: how many were unwound, how far, and how many were lost and why. */
#pragma once

#include "bpf/site.h"
#include "daemon/model/event.h"
#include "daemon/model/sample.h"
#include "daemon/unwind/input.h"

enum loss {
	LOSS_RING_FULL,	   /* the kernel's ring had no room */
	LOSS_BACKLOG,	   /* unwinding fell too far behind, or ran out of memory */
	LOSS_CROWDED_SLOT, /* a thread had more samples than the grid has slots */
	LOSS_THREAD_LIMIT, /* a wait of a thread past the limit of followed threads */
	LOSS_WAIT_STACK,   /* a wait's time is known, but its stack is not */
	N_LOSSES,
};

struct sample_counters {
	uint64_t n_samples;	     /* stacks that were captured and unwound */
	uint64_t n_unreadable_types; /* samples that could not be told Managed or External */
	uint64_t n_with_unknown_frames;
	uint64_t n_stops[N_UNWIND_STOPS];
	uint64_t n_lost[N_LOSSES];
	uint64_t cpu_ns[N_SAMPLE_TYPES];
};

/* What a target's status says of its causes. */
struct cause_status {
	struct values metrics; /* the totals since it was first sampled, and the latest levels */
	bool by_ticks[N_BREAKPOINTS]; /* no breakpoint is to be had */
};

void sample_counters_add(struct sample_counters *sum, const struct sample_counters *more);

/* Names for status output and metrics, such as "ring_full" and "too_deep". */
const char *loss_name(enum loss loss);
const char *unwind_stop_name(enum unwind_stop stop);
