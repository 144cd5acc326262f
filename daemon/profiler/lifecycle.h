/*
 * A target's life, as the rest of the profiler drives it. lifecycle.c implements target.h too.
 *
 * A target is added when discovery finds a runtime, and is announced once attachment succeeds. It
 * is gone when its process exits, calls exec or leaves the scope. It stays in the set until its
 * subscriptions have their last samples, and is then removed. A target that is not announced within
 * a few seconds is listed as unsupported until it is, whether its attempts fail or hang.
 *
 * A target has at most one job at a time: an attempt to attach, or a batch. So a target that hangs
 * costs one worker, and only that job's own lanes ever use its unwinder at the same time.
 */
#pragma once

#include "base/workers.h"
#include "daemon/profiler/attachment.h"
#include "daemon/profiler/pipeline.h"
#include "daemon/profiler/target.h"

#include <systemd/sd-event.h>

struct target_set;

struct target_set_hooks {
	void (*added)(struct target_set *set);
	void (*ready)(struct target_set *set, struct target *target);
	/* Only for a target that was ready. */
	void (*gone)(struct target_set *set, struct target *target);
	void (*demand_changed)(struct target_set *set);
	void (*wants_cycle)(struct target_set *set, uint64_t delay_ns);
};

/* All targets, and what they share. */
struct target_set {
	sd_event *event;
	struct workers *workers;
	struct capture *capture;
	const struct target_set_hooks *hooks;
	TAILQ_HEAD(, target) targets; /* holds a reference to each */
	uint64_t last_id;
	struct pipeline_totals totals;
	bool mask_secrets;
};

/* What a user is charged for each target, sampled or not. */
struct target_charges {
	struct charge entry, memory;
};

struct target {
	struct target_set *set;
	TAILQ_ENTRY(target) link;
	unsigned n_references;
	struct target_status status;
	struct target_charges charges;
	struct process *process;
	struct unwinder *unwinder; /* NULL if its runtime can never be traced */
	sd_event_source *exit_source;
	bool announced, gone;

	struct attachment attachment;
	sd_event_source *attach_timer;
	sd_event_source *starting_timer; /* ends the state TARGET_STARTING */
	uint64_t changed_ns;		 /* when the process last showed signs of a new runtime */
	bool must_attach;

	struct pipeline pipeline;
	struct job job;
	uint64_t job_started_ns;  /* 0 while it has no job */
	uint64_t job_advanced_ns; /* when it was last seen to get further */
	bool job_is_for_cycle;
	uint64_t due_ns; /* for its next cycle */
	bool is_due, is_in_cycle, missed_cycle;
};

/* All or nothing. -ENOSPC past the user's share of targets, -EDQUOT past their share of memory. */
int target_charges_take(struct target_charges *charges, struct payer payer);
void target_charges_release(struct target_charges *charges);

/* Takes the process, and the unwinder if there is one. It can fail as target_charges_take(). */
int target_set_add(struct target_set *set, struct process **process, struct unwinder **unwinder,
		   const struct process_identity *identity, const struct target_status *status);
void target_set_remove(struct target *target);
/* These two pass over targets that have gone. With NULL for `previous`, the first is returned. */
struct target *target_set_next(const struct target_set *set, const struct target *previous);
struct target *target_set_find(const struct target_set *set, pid_t pid);

/* Marks the target as gone and stops its subscriptions. `why` is for the log, or NULL. */
void target_let_go(struct target *target, const char *why);
/* Called when the target's process has mapped more code, which may be another runtime. */
void target_attach_again(struct target *target);
/* Starts a job that should not wait for the next cycle, if there is one and the target is free. */
void target_start_urgent_job(struct target *target);

/* Has the target take part in a cycle within `delay_ns` at the latest. */
void target_request_cycle(struct target *target, uint64_t delay_ns);
/* The steps of a cycle. Between them, the threads are scanned and the ring is drained. */
void target_begin_cycle(struct target *target, uint64_t now_ns);
void target_end_cycle(struct target *target, uint64_t now_ns);
