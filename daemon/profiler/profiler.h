/* Finds targets, runs the one capture that serves them all, and holds its cost under a budget. */
#pragma once

#include "base/workers.h"
#include "daemon/capture/capture.h"
#include "daemon/profiler/scope.h"
#include "daemon/profiler/target.h"

#include <systemd/sd-event.h>

struct profiler;

/* Borrowed until the next profiler_configure(). */
struct profiler_settings {
	struct scope scope;
	double record_budget;  /* share of the machine, with background subscriptions only */
	double session_budget; /* with any other */
};

struct profiler_listener {
	/* The target can now be subscribed to. */
	void (*ready)(void *userdata, struct target *target);
	/* Follows `ready`: it exited, called exec or left the scope. Its subscriptions end soon. */
	void (*gone)(void *userdata, struct target *target);
	void *userdata;
};

struct profiler_status {
	uint64_t timer_interval_ns; /* in force, or 0 while no timer runs */
	unsigned skip;		    /* the governor keeps one tick in this many */
	double cost, budget;	    /* shares of the machine */
	unsigned n_cpus_sampled, n_cpus_unsampled;
	enum wait_capture wait_capture;
	uint64_t bpf_bytes;
	struct profile_counters counters; /* of all targets since the daemon started */
};

int profiler_new(struct profiler **out, sd_event *event, struct workers *workers,
		 struct ledger *ledger, struct capture *capture, struct native_cache *natives,
		 const struct profiler_listener *listener);
void profiler_free(struct profiler *profiler);
/* Starts looking for targets, or applies new settings to those it has. */
void profiler_configure(struct profiler *profiler, const struct profiler_settings *settings);
/* Lets every target go, as if it had exited. */
void profiler_shut_down(struct profiler *profiler);

void profiler_read_status(const struct profiler *profiler, struct profiler_status *status);
/* The target after `previous`, or the first for NULL; those that cannot be traced are included. */
struct target *profiler_next_target(const struct profiler *profiler, const struct target *previous);
