#include "daemon/recorder/tree.h"

#include "base/array.h"

#include <string.h>

void tree_deinit(struct tree *tree)
{
	free(tree->frames);
	free(tree->nodes);
	*tree = (struct tree){ 0 };
}

size_t tree_held_bytes(const struct tree *tree)
{
	return tree->frames_capacity * sizeof(*tree->frames) +
	       tree->nodes_capacity * sizeof(*tree->nodes);
}

uint32_t tree_add_frame(struct tree *tree, const struct frame *frame)
{
	if (tree->n_frames == TREE_MAX_FRAMES ||
	    ARRAY_RESERVE(tree->frames, tree->frames_capacity, tree->n_frames + 1) < 0)
		return 0;
	tree->frames[tree->n_frames] = frame;
	return ++tree->n_frames;
}

uint32_t tree_add_node(struct tree *tree, uint32_t parent, uint32_t frame)
{
	if (tree->n_nodes == TREE_MAX_NODES ||
	    ARRAY_RESERVE(tree->nodes, tree->nodes_capacity, tree->n_nodes + 1) < 0)
		return 0;
	tree->nodes[tree->n_nodes] = (struct tree_node){ parent, frame };
	return ++tree->n_nodes;
}

bool tree_pad(struct tree *tree, uint64_t n_frames, uint64_t n_nodes)
{
	if (n_frames < tree->n_frames || n_frames > TREE_MAX_FRAMES || n_nodes < tree->n_nodes ||
	    n_nodes > TREE_MAX_NODES ||
	    ARRAY_RESERVE(tree->frames, tree->frames_capacity, n_frames + 1) < 0 ||
	    ARRAY_RESERVE(tree->nodes, tree->nodes_capacity, n_nodes + 1) < 0)
		return false;
	memset(tree->frames + tree->n_frames, 0,
	       (n_frames - tree->n_frames) * sizeof(*tree->frames));
	memset(tree->nodes + tree->n_nodes, 0, (n_nodes - tree->n_nodes) * sizeof(*tree->nodes));
	tree->n_frames = n_frames;
	tree->n_nodes = n_nodes;
	return true;
}

size_t tree_read_frames(const struct tree *tree, uint32_t node, const struct frame **frames)
{
	if (node == 0 || node > tree->n_nodes || tree->nodes[node - 1].frame == 0)
		return 0;
	size_t depth = 0;
	for (; node > 0; node = tree->nodes[node - 1].parent) {
		uint32_t frame = tree->nodes[node - 1].frame;
		if (frame == 0 || depth == STACK_MAX_FRAMES) {
			frames[depth++] = frame_marker(MARKER_TRUNCATED);
			break;
		}
		frames[depth++] = tree->frames[frame - 1] ?: frame_marker(MARKER_UNKNOWN);
	}
	return depth;
}
