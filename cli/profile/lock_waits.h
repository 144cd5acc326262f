/*
 * Joins the samples of threads that wait for a lock with those of the thread that holds it.
 *
 * A waiter's time goes to its own stack in MODE_LOCKS. The same time goes, in MODE_HOLDERS, to the
 * stack that the holder had just then, or else to [holder unknown]. Threads that wait for each
 * other in a circle are in MODE_DEADLOCKS too.
 */
#pragma once

#include "base/clock.h"
#include "cli/profile/profile.h"

#define HOLDER_UNKNOWN "[holder unknown]"
#define LOCK_WAITS_LEFT_OUT (-1) /* in place of a state that the slice does not take */
#define LOCK_WAITS_MAX_HELD 4
/* A circle is a deadlock once it has lasted this long, or for the last half of a shorter trace. */
#define DEADLOCK_MIN_NS NS_PER_SECOND

/* The locks that a sample names. A key is never 0, which stands for none. */
struct lock_labels {
	uint64_t awaited, held[LOCK_WAITS_MAX_HELD];
};

/* What a thread does from some time on. */
struct lock_user {
	uint64_t tid;
	int state;	 /* of its time */
	uint32_t thread; /* in the profile */
	struct lock_labels labels;
	bool has_ended; /* the thread has, or the trace */
};

/* Set the first two fields, and zero the rest. */
struct lock_waits {
	struct profile *profile;
	bool is_sliced; /* some threads are left out, and so are the holders that are not known */
	struct map users, locks;
};

struct lock_labels lock_labels_of(const struct labels *labels);
/* Each process numbers its own locks, so a trace of several needs this to keep them apart. */
struct lock_labels lock_labels_in(struct lock_labels labels, uint64_t process);

/* Results are as in profile.h. */
void lock_waits_deinit(struct lock_waits *waits);
int lock_waits_update(struct lock_waits *waits, const struct lock_user *next, uint64_t time_ns);
/* Adds to the profile all waits up to `time_ns`. */
int lock_waits_advance(struct lock_waits *waits, uint64_t time_ns);
