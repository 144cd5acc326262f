/*
 * A pool of threads for whatever may block (a target's memory, its files, the disk), so that the
 * event loop never has to. Threads start on demand.
 *
 * Invariants:
 * - A job's data belongs to the worker from submission until `done` is called, so it needs no lock.
 * - A user's jobs occupy at most that user's fair share of the threads, and their further jobs wait
 *   in order. One user's hanging jobs therefore delay no other user's.
 * - Every function here is called from one thread, the event loop's.
 */
#pragma once

#include "base/charge.h"

#include <stdbool.h>
#include <sys/queue.h>
#include <sys/types.h>

struct job {
	void (*run)(struct job *job);  /* on a worker */
	void (*done)(struct job *job); /* NULL, or in workers_dispatch(); may free or resubmit it */
	uid_t uid; /* the user whom it is done for; 0 for the daemon's own work */

	/* The pool's own. */
	struct charge thread;
	STAILQ_ENTRY(job) link;
};

struct workers;

int workers_new(struct workers **out, unsigned max_threads);
/* Only an idle pool may be freed. */
void workers_free(struct workers *workers);
void workers_submit(struct workers *workers, struct job *job);
/* Readable when workers_dispatch() has something to do. */
int workers_fd(const struct workers *workers);
void workers_dispatch(struct workers *workers);
/* Whether `done` has been called for every job. */
bool workers_idle(const struct workers *workers);
