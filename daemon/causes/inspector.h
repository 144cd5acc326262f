/*
 * Reads the causes of slowness from one target: its counters, the types that it allocates and
 * throws, its locks, its requests, and how it crashed. Like the unwinder, it may block on the
 * target, and belongs to whichever thread has the target's batch.
 *
 * Of a process with several runtimes, it reads the one that was attached first.
 */
#pragma once

#include "daemon/causes/crash.h"
#include "daemon/causes/heap_watch.h"
#include "daemon/causes/lock_table.h"
#include "daemon/requests/requests.h"
#include "daemon/unwind/unwinder.h"

#define INSPECTOR_MAX_SITES (MAX_TICK_SITES + 3)

/* Empty when zeroed, and then it finds nothing. */
struct inspector {
	const struct runtime_context *context;
	struct runtime *runtime;

	struct collector collector;
	unsigned n_searches; /* for the collector */
	uint64_t next_search_ns, next_resident_ns;
	uint64_t throws_address; /* or 0 */
	uint64_t n_throws, n_collections;
	struct site sites[INSPECTOR_MAX_SITES];
	size_t n_sites;

	struct type_cache types;
	struct heap_watch heap;
	struct lock_table locks;
	struct crash crash;
	struct requests *requests; /* NULL unless the runtime is CoreCLR */
	bool has_pool;		   /* one of its threads has been seen */

	/* For each use, whether ticks must stand in for a breakpoint. The event loop sets it. */
	bool lacks_breakpoint[N_BREAKPOINTS];
	struct event_list events; /* the event loop takes them after each batch */
};

/* The unwinder must be attached, and outlive the inspector, which must not move afterwards. */
void inspector_init(struct inspector *inspector, const struct unwinder *unwinder,
		    struct target_table *targets, uint32_t target_id);
void inspector_deinit(struct inspector *inspector);

/* Starts a batch. Sets the totals that can be read; only their differences have a meaning. */
void inspector_read_totals(struct inspector *inspector, struct values *values);
/* Looks at the requests in flight, and sets their metrics. */
void inspector_look(struct inspector *inspector, struct look_order order, struct values *values);
/* These cost more. `values` must have the totals. It may add a census, and what looks found, to the
 * events. */
void inspector_read_levels(struct inspector *inspector, struct values *values);

/* A sample that has been unwound. */
struct inspected {
	const struct unwind_input *input;
	uint32_t tid;
	const char *thread_name;
	uint64_t from_ns;
	const struct open_wait *long_wait; /* NULL unless the thread still waits */
};

/* Replaces `*stack` by one with labels, if the sample has any. */
void inspector_add_sample(struct inspector *inspector, const struct inspected *sample,
			  struct stack **stack);
/* For a record whose kind is an event. */
void inspector_add_record(struct inspector *inspector, const struct stack_record *record,
			  const struct inspected *sample, struct stack *stack);
void inspector_add_exit(struct inspector *inspector, const struct exit_note *note);
