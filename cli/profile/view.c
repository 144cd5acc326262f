#include "cli/profile/view.h"

#include <string.h>

const char *view_parse_spelling(struct view *view, const char *text)
{
	view->spelling = !strcasecmp(text, "source")	? SPELLING_SOURCE
			 : !strcasecmp(text, "runtime") ? SPELLING_RUNTIME
							: SPELLING_UNSET;
	return view->spelling ? NULL : "source or runtime";
}

const char *view_parse_frames(struct view *view, const char *text)
{
	view->frames = !strcasecmp(text, "managed") ? FRAMES_MANAGED
		       : !strcasecmp(text, "app")   ? FRAMES_APP
						    : FRAMES_ALL;
	return view->frames || !strcasecmp(text, "all") ? NULL : "all, managed or app";
}

static bool is_shown(const struct view *view, const struct profile_frame *frame)
{
	if (frame->kind == FRAME_MARKER || view->frames == FRAMES_ALL)
		return true;
	return view->frames == FRAMES_APP ? frame->is_own : frame->kind == FRAME_MANAGED;
}

/* What a node of the full profile has on its path from the root. */
enum {
	HAS_CALLS = 1,
	HAS_OWN_CALLS = 2,
	HAS_WORK = 4, /* which says more than VIEW_NOT_APP would */
};

struct reduction {
	uint32_t *frame_map; /* the index plus one, once the frame is there */
	uint32_t *node_map;
	uint8_t *paths;
};

static void reduction_deinit(struct reduction *reduction)
{
	free(reduction->frame_map);
	free(reduction->node_map);
	free(reduction->paths);
}

static int reduce_node(struct reduction *reduction, const struct view *view,
		       const struct profile *full, size_t index, struct profile *profile)
{
	const struct profile_node *node = &full->nodes[index];
	struct profile_frame frame = full->frames[node->frame];
	const struct profile_frame *caller =
		node->parent == PROFILE_ROOT ? NULL
					     : &full->frames[full->nodes[node->parent].frame];
	reduction->paths[index] = reduction->paths[node->parent] |
				  (frame.kind != FRAME_MARKER ? HAS_CALLS : 0) |
				  (frame.is_own ? HAS_OWN_CALLS : 0) |
				  (profile_is_work(&frame, caller) ? HAS_WORK : 0);
	if (!is_shown(view, &frame))
		return (int)reduction->node_map[node->parent];
	if (!view->lines && !view->keeps_lines)
		frame.line = 0;
	uint32_t *known = &reduction->frame_map[node->frame];
	int r = *known ? (int)*known - 1 : profile_add_frame(profile, &frame);
	if (r < 0)
		return r;
	*known = r + 1;
	return profile_add_node(profile, reduction->node_map[node->parent], r);
}

static int mark_foreign_stacks(struct reduction *reduction, const struct profile *full,
			       struct profile *profile)
{
	for (size_t i = 0; i < full->n_states; i++) {
		uint32_t node = full->states[i].node;
		if (TAKE(reduction->paths[node], 0) != HAS_CALLS)
			continue;
		int r = profile_add_marker(profile, reduction->node_map[node], VIEW_NOT_APP);
		if (r < 0)
			return r;
		reduction->node_map[node] = r;
	}
	return 0;
}

int view_reduce(const struct view *view, const struct profile *full, struct profile **out)
{
	_cleanup_(profile_freep) struct profile *profile = NULL;
	_cleanup_(reduction_deinit) struct reduction reduction = {
		.frame_map = calloc(full->n_frames + 1, sizeof(*reduction.frame_map)),
		.node_map = calloc(full->n_nodes, sizeof(*reduction.node_map)),
		.paths = calloc(full->n_nodes, sizeof(*reduction.paths)),
	};
	if (!reduction.frame_map || !reduction.node_map || !reduction.paths ||
	    profile_new(&profile, full->max_items, TIMELINE_NONE) < 0)
		return -ENOMEM;
	for (size_t node = 1; node < full->n_nodes; node++) {
		int r = reduce_node(&reduction, view, full, node, profile);
		if (r < 0)
			return r;
		reduction.node_map[node] = r;
	}
	int r = view->frames == FRAMES_APP ? mark_foreign_stacks(&reduction, full, profile) : 0;
	if (r == 0)
		r = profile_take_times(profile, full, reduction.node_map);
	if (r < 0)
		return r;
	profile->shows_lines = view->lines;
	*out = TAKE_PTR(profile);
	return 0;
}
