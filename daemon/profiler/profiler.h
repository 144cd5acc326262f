/*
 * Finds targets, runs the one capture that serves them all, and holds its cost under a budget.
 *
 * This module only connects the parts, each of which owns its state:
 * - discovery, examination and admission decide which processes are targets;
 * - a target attaches to its runtime, and has a pipeline that ends in a publisher;
 * - the cycle feeds the pipelines from the kernel's ring;
 * - rate control and the governor set the timers.
 * All of it runs on the event loop, except examinations, attachments and batches.
 */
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
	/* The largest share of the machine's CPU time that sampling may take. */
	double record_budget;  /* while only the recorder samples */
	double session_budget; /* while a session samples */
	bool mask_secrets;     /* on the command lines that traces and history hold */
};

struct profiler_listener {
	/* The target can now be subscribed to. */
	void (*ready)(void *userdata, struct target *target);
	/* Follows `ready`: it exited, called exec or left the scope. Its subscriptions end soon. */
	void (*gone)(void *userdata, struct target *target);
	void *userdata;
};

struct profiler_status {
	uint64_t timer_interval_ns;  /* in force, or 0 while no timer runs */
	unsigned skip;		     /* the governor keeps one tick in this many */
	double cost, upkeep, budget; /* shares of the machine */
	unsigned n_cpus_sampled, n_cpus_unsampled;
	enum wait_capture wait_capture;
	uint64_t bpf_bytes;
	struct sample_counters counters; /* of all targets since the daemon started */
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
