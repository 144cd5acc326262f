/* The renderers. Each appends a whole rendering of a profile, and returns 0 or a negative errno. */
#pragma once

#include "base/buffer.h"
#include "cli/profile/profile.h"

#include <jansson.h>

#define FORMAT_MAX_BYTES (1 << 30) /* past it, -EFBIG */
#define FLAME_MAX_NODES 200000	   /* past it, the lightest calls are drawn as [small calls] */
#define FLAME_MAX_CELLS 600000	   /* past it, a page's timelines get coarser */

/* One line for each stack, root first, with its microseconds, bytes or count. */
int format_folded(struct buffer *out, const struct profile *profile, enum mode mode);
/* Gzipped profile.proto. Samples have labels for their thread unless the threads have been merged.
 */
int format_pprof(struct buffer *out, const struct profile *profile, enum mode mode);
/* A page that holds every mode and opens with `mode`. The profile needs a timeline. */
int format_flame(struct buffer *out, const struct profile *profile, enum mode mode);
/*
 * The same page under the findings of `why --json`. `profiles` has an entry for each of the
 * explanation's processes, which is NULL if that one is to have no graph.
 */
int format_incident(struct buffer *out, const json_t *explanation,
		    const struct profile *const *profiles);
/* A page for the JSON of `diff --json`, with one graph of both sides. */
int format_difference(struct buffer *out, const json_t *comparison, const struct profile *before,
		      const struct profile *after, enum mode mode);
/* Each thread's first stack; equal ones are grouped, the largest group first. */
int format_stacks(struct buffer *out, const struct profile *profile);
/* The same threads in the same order, as an array; NULL if memory ran out. */
json_t *format_stacks_json(const struct profile *profile);

/*
 * These two do the same for what is suspended in an await. The profile's MODE_AWAITS must count
 * requests: see struct loader_options. The text ends with an empty line unless it is empty.
 */
int format_chains(struct buffer *out, const struct profile *profile);
json_t *format_chains_json(const struct profile *profile);

/* For a mode of causes. Appends "12 MB allocated in 30 s; shares from 120 samples". */
void format_estimate(struct buffer *out, const struct profile *profile, enum mode mode);

struct ranking_options {
	enum mode mode;
	bool by_total; /* else by self */
	size_t max_rows;
	size_t max_columns; /* 0 leaves names whole */
};

/* The hottest methods as a table, under a line of totals. */
int format_ranking(struct buffer *out, const struct profile *profile,
		   const struct ranking_options *options);
