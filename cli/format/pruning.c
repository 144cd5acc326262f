#include "cli/format/pruning.h"

/* Finds each node's largest share of any mode, so that the page keeps its detail in all of them. */
static int weigh_nodes(const struct profile *profile, double *shares)
{
	_cleanup_free_ uint64_t *sums = malloc(profile->n_nodes * sizeof(*sums));
	if (!sums)
		return -ENOMEM;
	for (enum mode mode = MODE_CPU; mode < N_MODES; mode++) {
		memset(sums, 0, profile->n_nodes * sizeof(*sums));
		for (size_t i = 0; i < profile->tallies.count; i++) {
			const struct profile_weight *tally = &profile->tallies.items[i];
			if (profile_in_mode(&profile->states[tally->state], mode))
				sums[profile->states[tally->state].node] += tally->amount;
		}
		for (size_t node = profile->n_nodes - 1; node != PROFILE_ROOT; node--)
			sums[profile->nodes[node].parent] += sums[node];
		for (size_t node = 0; node < profile->n_nodes && sums[PROFILE_ROOT] > 0; node++)
			shares[node] =
				MAX(shares[node], (double)sums[node] / (double)sums[PROFILE_ROOT]);
	}
	return 0;
}

int pruning_keep_heaviest(struct profile **out, const struct profile *full, size_t max_nodes)
{
	_cleanup_(profile_freep) struct profile *kept = NULL;
	_cleanup_free_ double *shares = calloc(full->n_nodes, sizeof(*shares));
	_cleanup_free_ uint32_t *node_map = calloc(full->n_nodes, sizeof(*node_map));
	if (!shares || !node_map || profile_new(&kept, full->max_items, TIMELINE_COARSE) < 0 ||
	    weigh_nodes(full, shares) < 0)
		return -ENOMEM;

	/* Half of the limit is left free, as each kept node may gain a [small calls] child. */
	double threshold = 1e-9;
	for (size_t n_heavy = SIZE_MAX; n_heavy > max_nodes / 2;) {
		threshold *= 1.5;
		n_heavy = 0;
		for (size_t node = 0; node < full->n_nodes; node++)
			n_heavy += shares[node] >= threshold;
	}
	for (size_t node = 1; node < full->n_nodes; node++) {
		uint32_t parent = full->nodes[node].parent;
		const struct profile_frame *frame = &full->frames[full->nodes[node].frame];
		node_map[node] = node_map[parent];
		if (shares[parent] < threshold)
			continue;
		static const struct profile_frame small = { "[small calls]", .kind = FRAME_MARKER };
		int r = profile_add_frame(kept, shares[node] < threshold ? &small : frame);
		if (r >= 0)
			r = profile_add_node(kept, node_map[parent], r);
		if (r < 0)
			return r;
		node_map[node] = r;
	}
	int r = profile_take_times(kept, full, node_map);
	if (r < 0)
		return r;
	/* A method's row lacks its time within the merged calls, so the page must say so. */
	r = profile_add_text(kept, PROFILE_NOTICES,
			     "calls that take under %.2g%% of the time are merged into [small "
			     "calls], so a method's figures may be too low; 'nettracectl report' "
			     "has the exact ones",
			     100 * threshold);
	if (r < 0)
		return r;
	*out = TAKE_PTR(kept);
	return 0;
}
