/* What a trace says of where it came from: the command line, and each process's host and build. */
#pragma once

#include "cli/profile/profile.h"
#include "proto/control.h"
#include "proto/trace.h"

#define PROVENANCE_MAX_PROCESSES 8192
#define PROVENANCE_MAX_SOURCES 20 /* that a profile's text lists */
#define PROVENANCE_ALL UINT32_MAX /* in place of a source's index */

/* Empty when zeroed. */
struct provenance {
	struct buffer title; /* of the first process, with its secrets masked */
	bool has_secrets;    /* in the trace, they were not */
	struct described_source {
		struct profile_source source;
		size_t text_offset;
	} * sources;
	size_t n_sources, sources_capacity;
	struct buffer texts; /* C strings in a row */
};

/* Results are as in profile.h. */
void provenance_deinit(struct provenance *provenance);
int provenance_add_title(struct provenance *provenance, const char *command_line);
int provenance_add_source(struct provenance *provenance, const struct trace_source *source);
/* With no choices, every source is chosen. Names must match exactly. */
bool provenance_is_chosen(const struct provenance *provenance, uint32_t index,
			  const struct control_processes *choices);
/* Describes the one source, or all that are chosen. */
int provenance_describe(struct provenance *provenance, const struct control_processes *choices,
			uint32_t only, struct profile *profile);
