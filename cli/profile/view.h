/*
 * How the user wants a trace's frames shown. A profile is made in two steps: naming.h gives every
 * frame its name and line, and view_reduce() then leaves out what the view does not show.
 *
 * cli/page/model.js reduces in the same way, so that a page can switch views.
 */
#pragma once

#include "cli/profile/profile.h"
#include "cli/profile/spelling.h"

/* Ends a stack in which FRAMES_APP left out every call. */
#define VIEW_NOT_APP "[not the application]"

enum frame_choice {
	FRAMES_ALL,
	FRAMES_MANAGED,
	FRAMES_APP, /* the application's own */
};

struct symbol_folders;

/* When zeroed, it shows all frames as the runtime spells them. */
struct view {
	enum spelling spelling;
	enum frame_choice frames;
	bool lines;	    /* frames are apart by line */
	bool keeps_lines;   /* even without `lines`, for an output that has a place for them */
	bool keeps_inlined; /* `lines` and SPELLING_SOURCE imply it */
	const char *app;    /* as in `struct application` */
	struct symbol_folders *symbols; /* borrowed; or NULL */
};

/* These take an option's value. Each returns NULL, or what the option wants in its place. */
const char *view_parse_spelling(struct view *view, const char *text);
const char *view_parse_frames(struct view *view, const char *text);

/* Results are as in profile.h. */
int view_reduce(const struct view *view, const struct profile *full, struct profile **out);
