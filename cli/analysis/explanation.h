/* The findings of several processes, as the JSON of `why` and as text. docs/why.md has the fields.
 */
#pragma once

#include "cli/profile/profile.h"

/* Where a process's profile came from, so that each finding can give a command for its evidence. */
struct evidence {
	const char *file;		  /* or NULL for history */
	const char *runtime_dir;	  /* NULL for the default */
	const char *app, *const *symbols; /* the options that the profile was made with */
	size_t n_symbols;
};

struct cpu_usage;

/* Empty when zeroed. */
struct explanation {
	json_t *findings, *processes;
	struct cpu_usage *usages; /* one for each process */
	size_t usages_capacity;
};

void explanation_deinit(struct explanation *explanation);
/* The profile is of one process, and as chart_new() needs it. 0 or -ENOMEM. */
int explanation_add(struct explanation *explanation, const struct profile *profile,
		    const struct evidence *evidence);
/* Takes the explanation's processes together. NULL if memory ran out. */
json_t *explanation_finish(struct explanation *explanation);
void explanation_print(struct buffer *out, const json_t *json);
