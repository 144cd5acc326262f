/*
 * Finds suspended async methods. Nothing refers to one but what it awaits, so the finder climbs up
 * from timers and sockets, and scans the heap for tasks: first what is new, and then all of it.
 *
 * Each of the three ways has an allowance of CPU time. A larger heap is therefore searched more
 * slowly, and not more dearly. What it finds may be stale, so each use must check it.
 */
#pragma once

#include "daemon/requests/chains.h"

#define FINDER_MAX_TOPS 131072 /* past it they are all forgotten */
#define FINDER_MAX_JOBS 64

enum finder_way {
	WAY_AWAITED, /* timers and sockets */
	WAY_YOUNG,
	WAY_WHOLE,
	WAY_LISTING, /* all three at once, for a user who waits for the answer */
	N_WAYS,
};

/* Async work of the application's that no request awaits. */
struct async_job {
	uint64_t top;
	uint64_t seen_ns;
	struct stack *stack; /* its chain then, or NULL */
	bool has_gap;
};

/* Empty when zeroed. */
struct finder {
	struct map
		tops; /* the task that runs a request, by Kestrel's object or by a caller's key */
	struct async_job jobs[FINDER_MAX_JOBS];
	size_t n_jobs;

	uint64_t sockets_module; /* the owner sets it; or 0 */
	uint32_t socket_cursor;
	struct map scanned; /* up to where each young region has been, by its start */
	uint64_t epoch;	    /* of that */
	uint64_t cursor;    /* of a pass over the whole heap; 0 between two */
	uint64_t repaid_ns[N_WAYS];
	uint64_t cost_ns; /* of all searches so far */
};

void finder_deinit(struct finder *finder);
void finder_remember(struct finder *finder, uint64_t key, uint64_t top);
/* Adds a job, unless it is known or there is no room. */
void finder_add_job(struct finder *finder, uint64_t top);
void finder_remove_job(struct finder *finder, size_t index);
/* Returns false if the way has no allowance left. WAY_WHOLE goes on where it last stopped. */
bool finder_search(struct finder *finder, struct chains *chains, struct heap *heap,
		   enum finder_way way);
