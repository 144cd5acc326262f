/* What a trace says of where it came from: the command line, and each process's host and build. */
#pragma once

#include "cli/profile/profile.h"
#include "proto/trace.h"

#define PROVENANCE_MAX_SOURCES 20

/* Empty when zeroed. */
struct provenance {
	struct buffer title;   /* with its secrets masked */
	bool has_secrets;      /* in the trace, they were not */
	struct buffer sources; /* the first PROVENANCE_MAX_SOURCES, as C strings in a row */
	unsigned n_sources;
	struct profile_source first;
};

/* Each returns 0 or -ENOMEM. */
void provenance_deinit(struct provenance *provenance);
int provenance_add_title(struct provenance *provenance, const char *command_line);
int provenance_add_source(struct provenance *provenance, const struct trace_source *source);
int provenance_describe(struct provenance *provenance, struct profile *profile);
