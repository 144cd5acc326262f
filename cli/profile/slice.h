/*
 * Which threads' and endpoints' samples go into a profile, and what each stack starts with.
 *
 * A slice is applied as the trace is read, because a profile's timeline does not know threads. A
 * sample belongs to the name that its thread had at the time.
 */
#pragma once

#include "cli/io/problem.h"
#include "cli/profile/profile.h"

#define SLICE_MAX_LISTED 40 /* names, in the message for a choice that matches nothing */
#define ENDPOINT_NEEDS "ASP.NET Core on Kestrel and CoreCLR, with .NET's own container of services"
#define SLICE_ENDPOINT_PREFIX "[endpoint "
#define SLICE_NO_ENDPOINT "[no endpoint]"

/* When zeroed, it takes every sample as it is. */
struct slice {
	const char *thread;   /* a whole name or an id; or NULL */
	const char *endpoint; /* "GET /orders/{id}", or a route for all its methods; or NULL */
	bool by_thread, by_endpoint;
	bool merges_processes; /* those of one name share a root frame, which has no pid */
	bool async_callers; /* an async method is under those that await it, not under its thread */
};

/* Takes a value of --by. Returns NULL, or what the option wants in its place. */
const char *slice_parse_by(struct slice *slice, const char *text);

bool slice_takes(const struct slice *slice, const struct profile_thread *thread);
/* The node under which the thread's stacks go. Results are as in profile.h. */
int slice_add_root(const struct slice *slice, struct profile *profile,
		   const struct profile_thread *thread);
/* -ESRCH if the slice takes none of the profile's threads. The problem then lists the choices. */
int slice_check(const struct slice *slice, const struct profile *profile, struct problem *problem);
