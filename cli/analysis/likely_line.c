#include "cli/analysis/likely_line.h"

#define MAX_INLINED_CALLS 8 /* between a method and what its optimised code calls */

static const struct profile_frame *frame_of(const struct profile *profile, uint32_t node)
{
	return &profile->frames[profile->nodes[node].frame];
}

/* NULL unless the own frame calls managed code: the runtime's helpers serve every line. */
static const struct profile_frame *find_callee(const struct chart *chart, uint32_t state)
{
	const struct profile *profile = chart->profile;
	const struct profile_frame *callee = NULL;
	for (uint32_t node = profile->states[state].node;
	     node != PROFILE_ROOT && !frame_of(profile, node)->is_own;
	     node = profile->nodes[node].parent)
		callee = frame_of(profile, node);
	return callee && callee->kind == FRAME_MANAGED ? callee : NULL;
}

static bool is_just_below_own(const struct profile *profile, uint32_t node)
{
	for (unsigned i = 0; i <= MAX_INLINED_CALLS && node != PROFILE_ROOT; i++) {
		node = profile->nodes[node].parent;
		if (node != PROFILE_ROOT && frame_of(profile, node)->is_own)
			return true;
	}
	return false;
}

const struct profile_frame *likely_line_find(const struct chart *chart, uint32_t state)
{
	const struct profile *profile = chart->profile;
	const struct profile_frame *method = chart_traits(chart, state)->own, *found = NULL;
	const struct profile_frame *callee = find_callee(chart, state);
	for (uint32_t node = PROFILE_ROOT + 1; callee && node < profile->n_nodes; node++) {
		const struct profile_frame *own = chart->traits[node].own;
		if (frame_of(profile, node) != callee || !own || !own->line ||
		    strcmp(own->name, method->name) != 0 || !is_just_below_own(profile, node))
			continue;
		if (found && found != own)
			return NULL;
		found = own;
	}
	return found;
}
