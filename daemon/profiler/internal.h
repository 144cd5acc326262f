/* What the parts of the profiler share. Nothing outside this folder includes it. */
#pragma once

#include "daemon/profiler/batch.h"
#include "daemon/profiler/governor.h"
#include "daemon/profiler/profiler.h"
#include "daemon/profiler/resampler.h"
#include "daemon/profiler/subscription.h"

struct subscription {
	struct target *target;
	LIST_ENTRY(subscription) link;
	struct subscription_options options;
	struct sample_sink sink;
	void *userdata;
	struct resampler resampler;
	uint64_t stop_ns; /* UINT64_MAX until it is stopped */
	bool ended, freed;
};

/* What all the subscriptions of a target, or of every target, ask for together. */
struct demand {
	bool any;
	bool has_session; /* as opposed to the recorder alone */
	bool foreground;  /* someone is waiting for samples */
	bool waits;
	uint64_t interval_ns; /* 0 if none of them samples */
};

struct target {
	struct profiler *profiler;
	TAILQ_ENTRY(target) link; /* the profiler's reference, until it retires */
	unsigned n_references;
	struct target_status status;
	struct process *process;
	struct unwinder *unwinder;
	struct target_entry *entry; /* NULL once it has retired */
	sd_event_source *exit_source;
	bool announced, gone;

	/* While a job runs, it alone uses the unwinder and the batch. */
	struct job job;
	bool job_running;
	uint64_t job_started_ns;
	struct attachment *attachment; /* while it is starting */

	struct batch batch;
	struct buffer inbox; /* records for the next batch */
	struct naming_queue namings;
	bool must_enrol, runs_freeable_code;
	bool in_this_cycle;
	uint64_t n_dropped_seen, n_unfollowed_seen;

	struct timeline timeline;
	LIST_HEAD(, subscription) subscriptions;
	struct demand demand;
	bool calling_out; /* freed subscriptions stay on the list meanwhile */
};

struct profiler {
	sd_event *event;
	struct workers *workers;
	struct ledger *ledger;
	struct capture *capture;
	struct native_cache *natives;
	struct profiler_listener listener;
	const struct profiler_settings *settings; /* NULL after shutdown */

	struct discovery *discovery;
	TAILQ_HEAD(, target) targets;
	struct target *by_entry[MAX_TARGETS];
	uint64_t n_targets_ever;
	struct job kernel_symbols_job;

	sd_event_source *ring_source, *cycle_timer;
	uint64_t n_dropped_notices_seen;
	struct demand demand;
	struct governor governor;
	uint64_t cost_ns; /* the daemon's own part */
	struct profile_counters counters;
};

/* profiler.c */
/* Sets the timers and each target's rate to what the subscriptions and the governor now allow. */
void profiler_apply_demand(struct profiler *profiler);
/* What sampling has cost so far, for each CPU. */
uint64_t profiler_spent_ns(const struct profiler *profiler);

/* cycle.c */
int cycle_init(struct profiler *profiler);
/* Has the ring drained within `delay_ns` at the latest. */
void cycle_schedule(struct profiler *profiler, uint64_t delay_ns);
/* Sees that waiting requests for names are answered, also after the target has retired. */
void cycle_answer_namings(struct target *target);

/* discovery.c */
int discovery_new(struct discovery **out, struct profiler *profiler);
void discovery_free(struct discovery *discovery);
void discovery_consider(struct discovery *discovery, pid_t pid);
void discovery_scan(struct discovery *discovery);

/* target.c */
/* Takes the process and the unwinder, if there is one; the profiler holds the reference. */
int target_add(struct profiler *profiler, struct process **process, struct unwinder **unwinder,
	       const struct process_identity *identity, const struct target_status *status);
struct target *target_find(const struct profiler *profiler, pid_t pid);
void target_become_ready(struct target *target, const struct thread_probe *probe);
void target_become_unsupported(struct target *target);
/* Stops its subscriptions; it retires when they have ended. */
void target_let_go(struct target *target, const char *why);
void target_retire(struct target *target);
void target_submit(struct target *target, void (*run)(struct job *), void (*done)(struct job *));
/* Returns the job's reference to its target. */
struct target *target_take_job(struct job *job);
void target_count(struct target *target, const struct profile_counters *counters);
void target_count_loss(struct target *target, enum loss loss, uint64_t count);

/* attachment.c */
int attachment_start(struct target *target);
void attachment_free(struct attachment *attachment);
int read_identity(const struct capture *capture, pid_t pid, struct process_identity *identity);
bool is_same_identity(const struct process_identity *a, const struct process_identity *b);

/* subscription.c */
struct demand subscriptions_demand(const struct target *target);
void subscriptions_stop(struct target *target);
void subscriptions_count_lost(struct target *target, uint64_t count);
/* Gives out the samples before `time_ns` and the answers in `namings`, and ends what is over. */
void subscriptions_deliver(struct target *target, uint64_t time_ns, struct naming_queue *namings);
