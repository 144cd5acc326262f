/*
 * Turns a rough profile, whose frames stand for addresses, into one with names and lines.
 *
 * One address may give several frames, as each method that was inlined there is a frame of its
 * own. proto/frame.h says when that is certain.
 *
 * With source names, the nameless frames under a marker such as [garbage collection] are left out,
 * so that the marker has their self time.
 */
#pragma once

#include "cli/profile/view.h"

/* What the frames of a rough profile stand for. */
struct rough_frames {
	const struct profile *profile;
	/* Good until the next call. NULL leaves the frame out. */
	const struct frame *(*find)(void *source, uint32_t index);
	void *source;
};

/* Fills an empty profile. Results are as in profile.h. */
int naming_apply(const struct view *view, const struct rough_frames *rough,
		 struct profile *profile);
