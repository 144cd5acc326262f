/*
 * Which threads' samples go into a profile, and whether each thread gets a root frame.
 *
 * A slice is applied as the trace is read, because a profile's timeline does not know threads. A
 * sample belongs to the name that its thread had at the time.
 */
#pragma once

#include "cli/io/problem.h"
#include "cli/profile/profile.h"

#define SLICE_MAX_LISTED 40 /* names, in the message for a choice that matches nothing */

/* When zeroed, it takes every thread. */
struct slice {
	const char *thread; /* a whole name or an id; or NULL */
	bool by_thread;
};

/* Takes the value of --by. Returns NULL, or what the option wants in its place. */
const char *slice_parse_by(struct slice *slice, const char *text);

bool slice_takes(const struct slice *slice, const struct profile_thread *thread);
/* The node under which the thread's stacks go. Results are as in profile.h. */
int slice_add_root(const struct slice *slice, struct profile *profile,
		   const struct profile_thread *thread);
/* -ESRCH if the slice takes none of the profile's threads. The problem then lists them. */
int slice_check(const struct slice *slice, const struct profile *profile, struct problem *problem);
