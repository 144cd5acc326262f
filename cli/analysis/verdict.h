/* The findings and the figures of one process, as JSON. docs/why.md has the fields. */
#pragma once

#include "cli/profile/profile.h"

/* Where a process's profile came from, so that each finding can give a command for its evidence. */
struct evidence {
	const char *file;		  /* or NULL for history */
	const char *runtime_dir;	  /* NULL for the default */
	const char *app, *const *symbols; /* the options that the profile was made with */
	size_t n_symbols;
};

/* What one process's profile shows. Empty when zeroed. */
struct verdict {
	json_t *process;
	/* The most harmful first. Each has "harm" and "times" until the explanation is finished. */
	json_t *findings;
	uint64_t start_unix_ns, step_ns;
	float *cpu_ns; /* by step */
	size_t n_steps;
	struct profile *profile; /* for the page; or NULL */
};

void verdict_deinit(struct verdict *verdict);
/* The profile is of one process, and as chart_new() needs it. 0 or -ENOMEM. */
int verdict_make(struct verdict *verdict, const struct profile *profile,
		 const struct evidence *evidence);
/* Adds to the process's "notices", once for each line of the text, which may be NULL. */
int verdict_add_notices(struct verdict *verdict, const char *lines);
