#include "base/text.h"
#include "cli/format/render.h"

struct thread_stack {
	uint32_t tid, state;
	size_t group_size;
};

static int compare_threads(const void *left, const void *right)
{
	const struct thread_stack *a = left, *b = right;
	if (a->group_size != b->group_size)
		return a->group_size > b->group_size ? -1 : 1;
	if (a->state != b->state)
		return a->state < b->state ? -1 : 1;
	return (a->tid > b->tid) - (a->tid < b->tid);
}

static void append_group(struct buffer *out, const struct profile *profile,
			 const struct thread_stack *group)
{
	static const char *const activities[] = { "running", "blocked", "runnable", "not running",
						  "sample lost" };
	const struct profile_state *state = &profile->states[group->state];
	buffer_printf(out, "%zu thread%s, %s, %s:", group->group_size,
		      group->group_size == 1 ? "" : "s", activities[state->activity],
		      profile_type_name(state->type));
	for (size_t i = 0; i < group->group_size; i++)
		buffer_printf(out, " %u", group[i].tid);
	buffer_u8(out, '\n');
	for (uint32_t node = state->node; node != PROFILE_ROOT;
	     node = profile->nodes[node].parent) {
		buffer_puts(out, "    ");
		text_append_printable(out, profile->frames[profile->nodes[node].frame].name);
		buffer_u8(out, '\n');
	}
	if (state->node == PROFILE_ROOT)
		buffer_puts(out, "    (no frames)\n");
}

int format_stacks(struct buffer *out, const struct profile *profile)
{
	_cleanup_free_ struct thread_stack *threads =
		calloc(profile->tallies.count + 1, sizeof(*threads));
	_cleanup_free_ size_t *group_sizes = calloc(profile->n_states + 1, sizeof(*group_sizes));
	_cleanup_(map_deinit) struct map seen = { 0 };
	if (!threads || !group_sizes)
		return -ENOMEM;

	/* A sample without a stack stands for its thread only if there is no other. */
	size_t n_threads = 0;
	for (int pass = 0; pass < 2; pass++)
		for (size_t i = 0; i < profile->tallies.count; i++) {
			const struct profile_weight *tally = &profile->tallies.items[i];
			if (map_get(&seen, tally->tid) ||
			    (pass == 0 && profile->states[tally->state].node == PROFILE_ROOT))
				continue;
			if (map_put(&seen, tally->tid, true) < 0)
				return -ENOMEM;
			threads[n_threads++] = (struct thread_stack){ tally->tid, tally->state, 0 };
			group_sizes[tally->state]++;
		}
	for (size_t i = 0; i < n_threads; i++)
		threads[i].group_size = group_sizes[threads[i].state];
	qsort(threads, n_threads, sizeof(*threads), compare_threads);

	for (size_t i = 0; i < n_threads; i += threads[i].group_size) {
		if (i > 0)
			buffer_u8(out, '\n');
		append_group(out, profile, &threads[i]);
	}
	return out->failed ? -ENOMEM : 0;
}
