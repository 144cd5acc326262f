/* One mode of a chart by the application's methods, each with the framework code that it called.
 */
#pragma once

#include "cli/analysis/chart.h"

#define METHOD_TIMES_BLOCKS 12 /* equal parts of the stretch, whose scatter shows the noise */

struct method_time {
	const struct profile_frame *frame; /* its heaviest line */
	double amount, heaviest;
	double blocks[METHOD_TIMES_BLOCKS];
};

/* Empty when zeroed. It points into the chart's profile. */
struct method_times {
	struct method_time *items; /* the heaviest first */
	size_t count, capacity;
	struct method_time own; /* of all the items */
	double total;		/* with the stacks that have no method of the application */
};

void method_times_deinit(struct method_times *times);
/* 0 or -ENOMEM. */
int method_times_find(struct method_times *times, const struct chart *chart, enum mode mode,
		      struct stretch stretch);
