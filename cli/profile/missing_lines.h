/* Finds the application's modules in which no frame has a line, and says what to do about each. */
#pragma once

#include "cli/profile/profile.h"
#include "proto/frame.h"

#define MISSING_LINES_MAX_LISTED 5

/* Empty when zeroed. */
struct missing_lines {
	struct module_lines *modules; /* in order of first appearance */
	size_t n_modules, capacity;
	struct map index; /* by the hash of a binary's name and id: the index plus one */
};

void missing_lines_deinit(struct missing_lines *missing);
int missing_lines_add(struct missing_lines *missing, const struct frame *frame, bool is_own);
/* Adds to the profile's PROFILE_LINE_ADVICE. */
int missing_lines_explain(const struct missing_lines *missing, bool has_symbol_folders,
			  struct profile *profile);
/* Gives the reason for a profile that has no line at all, where no module gave a better one. */
int missing_lines_explain_none(struct profile *profile, bool is_from_daemon, bool has_locations);
