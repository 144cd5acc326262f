/*
 * Says where requests in flight, and the application's other async work, are suspended.
 *
 * A request whose chain is not found counts as AWAIT_NOT_FOUND. Its time is not shared out among
 * the others, because some awaits are easier to find than others.
 */
#pragma once

#include "daemon/requests/finder.h"
#include "daemon/requests/tally.h"

#define AWAITS_MAX_MISSING 32768 /* in one look */

/* One look at a target. It stands for the time since the one before. */
struct look {
	uint64_t now_ns;
	uint64_t since_ns;
	bool lists_all;	     /* nothing is to be sampled, and a user waits for the answer */
	bool is_sparing;     /* the table of connections is large, and only the recorder asks */
	uint64_t started_ns; /* in the thread's CPU time */
	uint64_t max_cpu_ns;
	struct heap *heap;
	struct tally *tally;
};

/* The CPU time takes a system call to read, and cannot have grown faster than the time of day. */
static inline bool look_has_time(const struct look *look)
{
	return clock_now() - look->now_ns < look->max_cpu_ns ||
	       clock_read(CLOCK_THREAD_CPUTIME_ID) - look->started_ns < look->max_cpu_ns;
}

struct awaiting_request {
	uint64_t object; /* Kestrel's */
	uint64_t key;	 /* for as long as one task runs it; unlike the object, it stays */
	const struct frame *label; /* or NULL */
	double weight;		   /* how many requests it stands for */
};

/* Empty when zeroed. */
struct awaits {
	struct chains chains;
	struct finder finder;
	struct awaiting_request *missing; /* those of this look whose chains have not been read */
	size_t n_missing, missing_capacity;
	bool must_search; /* a job, or a part of one, has been lost */
	bool is_scanning; /* the last look took a pass over the whole heap further */

	unsigned n_failures, n_skipped; /* searches in a row that found nothing; looks since then */
	uint64_t next_pass_ns, pass_pause_ns;
	uint64_t job_search_ns; /* when the last one was */
	size_t next_job;
};

void awaits_deinit(struct awaits *awaits);
/* Forgets since when each job has been where it is, after a time in which nobody looked. */
void awaits_restart(struct awaits *awaits);
/* A look takes three steps. The first only notes a request, so that all are seen close together. */
void awaits_add_request(struct awaits *awaits, const struct awaiting_request *request);
/* Counts the requests whose chains are known, and returns whether there were any. */
bool awaits_read_chains(struct awaits *awaits, const struct look *look);
/* Adds AWAIT_LIST_INCOMPLETE to a look that lists all. */
void awaits_mark_incomplete(const struct look *look);
/* Searches for the chains that are missing, and looks at the work outside requests. */
void awaits_finish_look(struct awaits *awaits, const struct look *look);
