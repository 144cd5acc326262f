/*
 * Builds a profile from a system trace, as proto/universal.h describes it.
 *
 * While the stream is read, stacks are kept as addresses under a root for their process. They get
 * their names when a profile is made. Such a trace does not know the runtime's state of a thread,
 * so a sample counts as Managed if its innermost frame is managed code.
 */
#pragma once

#include "cli/profile/slice.h"
#include "cli/profile/view.h"
#include "proto/nettrace.h"

#define SYSTEM_TRACE_DEFAULT_INTERVAL_NS 1000000 /* where the header states none */

struct system_trace;

/* Results are as in profile.h. With `max_items` at 0, samples are recognised but not kept. */
int system_trace_new(struct system_trace **out, size_t max_items, enum timeline timeline,
		     const struct slice *slice);
void system_trace_free(struct system_trace *trace);
DEFINE_CLEANUP(struct system_trace *, system_trace_free)

/*
 * Give it every item, with its time since the start of the trace. Only the time from `from_ns` to
 * `until_ns` counts. Returns 1 for a sample, and -EFBIG past the limits of proto/universal.h.
 */
int system_trace_add(struct system_trace *trace, const struct nettrace_header *header,
		     const struct nettrace_item *item, uint64_t time_ns, uint64_t from_ns,
		     uint64_t until_ns);
/* Fills an empty profile, and gives it notices of what such a trace cannot show. */
int system_trace_name(struct system_trace *trace, const struct view *view, struct profile *profile);
