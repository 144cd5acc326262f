#include "daemon/recorder/tree.h"

#include "base/array.h"

#include <string.h>

void tree_deinit(struct tree *tree)
{
	free(tree->functions);
	free(tree->nodes);
	*tree = (struct tree){ 0 };
}

size_t tree_held_bytes(const struct tree *tree)
{
	return tree->functions_capacity * sizeof(*tree->functions) +
	       tree->nodes_capacity * sizeof(*tree->nodes);
}

uint32_t tree_add_function(struct tree *tree, const struct function *function)
{
	if (tree->n_functions == TREE_MAX_FUNCTIONS ||
	    ARRAY_RESERVE(tree->functions, tree->functions_capacity, tree->n_functions + 1) < 0)
		return 0;
	tree->functions[tree->n_functions] = function;
	return ++tree->n_functions;
}

uint32_t tree_add_node(struct tree *tree, uint32_t parent, uint32_t function)
{
	if (tree->n_nodes == TREE_MAX_NODES ||
	    ARRAY_RESERVE(tree->nodes, tree->nodes_capacity, tree->n_nodes + 1) < 0)
		return 0;
	tree->nodes[tree->n_nodes] = (struct tree_node){ parent, function };
	return ++tree->n_nodes;
}

bool tree_pad(struct tree *tree, uint64_t n_functions, uint64_t n_nodes)
{
	if (n_functions < tree->n_functions || n_functions > TREE_MAX_FUNCTIONS ||
	    n_nodes < tree->n_nodes || n_nodes > TREE_MAX_NODES ||
	    ARRAY_RESERVE(tree->functions, tree->functions_capacity, n_functions + 1) < 0 ||
	    ARRAY_RESERVE(tree->nodes, tree->nodes_capacity, n_nodes + 1) < 0)
		return false;
	memset(tree->functions + tree->n_functions, 0,
	       (n_functions - tree->n_functions) * sizeof(*tree->functions));
	memset(tree->nodes + tree->n_nodes, 0, (n_nodes - tree->n_nodes) * sizeof(*tree->nodes));
	tree->n_functions = n_functions;
	tree->n_nodes = n_nodes;
	return true;
}

size_t tree_read_frames(const struct tree *tree, uint32_t node, const struct function **frames)
{
	if (node == 0 || node > tree->n_nodes || tree->nodes[node - 1].function == 0)
		return 0;
	size_t n_frames = 0;
	for (; node > 0; node = tree->nodes[node - 1].parent) {
		uint32_t function = tree->nodes[node - 1].function;
		if (function == 0 || n_frames == STACK_MAX_FRAMES) {
			frames[n_frames++] = function_marker(MARKER_TRUNCATED);
			break;
		}
		frames[n_frames++] =
			tree->functions[function - 1] ?: function_marker(MARKER_UNKNOWN);
	}
	return n_frames;
}
