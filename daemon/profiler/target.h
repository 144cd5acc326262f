/*
 * One .NET process, from its discovery to its exit or exec, as the rest of the daemon sees it. A
 * target is counted by references, so it can outlive its process. For the event loop only.
 */
#pragma once

#include "daemon/profiler/counters.h"
#include "daemon/profiler/subscription.h"
#include "daemon/unwind/unwinder.h"

enum target_state {
	TARGET_STARTING,    /* its runtime is not up yet */
	TARGET_READY,	    /* it can be subscribed to */
	TARGET_STALLED,	    /* as ready, but a read of it has missed its deadline */
	TARGET_UNSUPPORTED, /* runtime.reason says why; it may still become ready later */
};

struct target_status {
	uint64_t id; /* never reused while the daemon runs; new after exec */
	enum target_state state;
	struct process_info process;
	struct runtime_info runtime;
	uint64_t interval_ns; /* of the capture now in force, or 0 */
	struct sample_counters counters;
	struct cause_status causes;
};

struct target;

const struct target_status *target_status(const struct target *target);
/* Valid while the caller holds a reference or a subscription. */
const struct process *target_process(const struct target *target);
/* Every subscriber has been given its samples before this time. */
uint64_t target_settled_until(const struct target *target);

/* -ESRCH unless the target is ready and has not gone. -ERANGE for an interval out of range. */
int target_subscribe(struct target *target, struct subscription **out,
		     const struct subscription_options *options, const struct sample_sink *sink,
		     void *userdata);

struct target *target_ref(struct target *target);
void target_unref(struct target *target);
DEFINE_CLEANUP(struct target *, target_unref)
