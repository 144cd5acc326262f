/* Finds the line of the application that has the most of a series in a stretch. */
#pragma once

#include "cli/analysis/chart.h"

#define CULPRIT_MIN_SHARE 0.2 /* no method is blamed for less */

enum blame {
	BLAME_ALL,
	BLAME_EXCESS, /* only what a stack has beyond its rate in quiet time */
};

/* Each frame may be NULL. */
struct culprit {
	const struct profile_frame *frame, *endpoint, *subject;
	const struct profile_thread *thread; /* that has the most of the line; or NULL */
	enum activity activity;
	bool is_line_inferred; /* see likely_line.h */
	double share;	       /* of the frame's whole method */
	double subject_share;  /* of the whole series */
	uint64_t n_samples;
};

/* 0 or -ENOMEM. */
int culprit_find(struct culprit *culprit, const struct chart *chart, enum series series,
		 struct stretch stretch, enum blame blame);
/* The same among the allocations of one type, which may be NULL. */
int culprit_find_allocator(struct culprit *culprit, const struct chart *chart,
			   const struct profile_frame *type, struct stretch stretch);
