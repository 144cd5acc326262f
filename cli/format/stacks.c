#include "base/text.h"
#include "cli/format/render.h"
#include "cli/io/json.h"

struct thread_stack {
	const struct profile_thread *thread;
	uint32_t state;
	size_t group_size;
};

static int compare_threads(const void *left, const void *right)
{
	const struct thread_stack *a = left, *b = right;
	if (a->group_size != b->group_size)
		return a->group_size > b->group_size ? -1 : 1;
	if (a->state != b->state)
		return a->state < b->state ? -1 : 1;
	return (a->thread->tid > b->thread->tid) - (a->thread->tid < b->thread->tid);
}

static int compare_names(const void *left, const void *right)
{
	const struct thread_stack *a = left, *b = right;
	return strcmp(a->thread->name, b->thread->name) ?: compare_threads(a, b);
}

static int compare_endpoints(const void *left, const void *right)
{
	const struct thread_stack *a = left, *b = right;
	return strcmp(a->thread->endpoint ?: "", b->thread->endpoint ?: "")
		       ?: compare_threads(a, b);
}

static bool has_stack(const struct profile_state *state)
{
	return state->node != PROFILE_ROOT && state->activity < ACTIVITY_OFF_CPU;
}

/* Each thread once, in groups of equal stacks. NULL if memory ran out. */
static struct thread_stack *list_threads(const struct profile *profile, size_t *count)
{
	_cleanup_free_ struct thread_stack *threads =
		calloc(profile->tallies.count + 1, sizeof(*threads));
	_cleanup_free_ size_t *group_sizes = calloc(profile->n_states + 1, sizeof(*group_sizes));
	_cleanup_(map_deinit) struct map seen = { 0 };
	if (!threads || !group_sizes)
		return NULL;

	/* A sample without a stack stands for its thread only if there is no other. */
	size_t n_threads = 0;
	for (int pass = 0; pass < 2; pass++)
		for (size_t i = 0; i < profile->tallies.count; i++) {
			const struct profile_weight *tally = &profile->tallies.items[i];
			const struct profile_thread *thread = &profile->threads[tally->thread];
			if (profile->states[tally->state].mode != MODE_NONE ||
			    map_get(&seen, thread->tid) ||
			    (pass == 0 && !has_stack(&profile->states[tally->state])))
				continue;
			if (map_put(&seen, thread->tid, true) < 0)
				return NULL;
			threads[n_threads++] = (struct thread_stack){ thread, tally->state, 0 };
			group_sizes[tally->state]++;
		}
	for (size_t i = 0; i < n_threads; i++)
		threads[i].group_size = group_sizes[threads[i].state];
	qsort(threads, n_threads, sizeof(*threads), compare_threads);
	*count = n_threads;
	return TAKE_PTR(threads);
}

/* One line for each name, with the ids of its threads unless the whole group has that name. */
static void append_names(struct buffer *out, struct thread_stack *group)
{
	size_t size = group->group_size;
	qsort(group, size, sizeof(*group), compare_names);
	for (size_t first = 0, end = 0; first < size; first = end) {
		const char *name = group[first].thread->name;
		while (end < size && !strcmp(group[end].thread->name, name))
			end++;
		if (!*name)
			continue;
		buffer_puts(out, "  named \"");
		text_append_printable(out, name);
		buffer_puts(out, end - first < size ? "\":" : "\"");
		for (size_t i = first; i < end && end - first < size; i++)
			buffer_printf(out, " %u", group[i].thread->tid);
		buffer_u8(out, '\n');
	}
}

/* One line for each endpoint that threads of the group work for. */
static void append_endpoints(struct buffer *out, struct thread_stack *group)
{
	size_t size = group->group_size;
	qsort(group, size, sizeof(*group), compare_endpoints);
	for (size_t i = 0; i < size; i++) {
		const char *endpoint = group[i].thread->endpoint;
		if (!endpoint)
			continue;
		if (i == 0 || strcmp(group[i - 1].thread->endpoint ?: "", endpoint) != 0) {
			buffer_puts(out, "  for ");
			text_append_printable(out, endpoint);
			buffer_u8(out, ':');
		}
		bool is_last =
			i + 1 == size || strcmp(group[i + 1].thread->endpoint, endpoint) != 0;
		buffer_printf(out, " %u%s", group[i].thread->tid, is_last ? "\n" : "");
	}
}

static void append_frames(struct buffer *out, const struct profile *profile, uint32_t node)
{
	if (node == PROFILE_ROOT)
		buffer_puts(out, "    (no frames)\n");
	for (; node != PROFILE_ROOT; node = profile->nodes[node].parent) {
		buffer_puts(out, "    ");
		profile_append_frame(out, &profile->frames[profile->nodes[node].frame]);
		buffer_u8(out, '\n');
	}
}

static void append_group(struct buffer *out, const struct profile *profile,
			 struct thread_stack *group)
{
	const struct profile_state *state = &profile->states[group->state];
	buffer_printf(out, "%zu thread%s, %s, %s:", group->group_size,
		      group->group_size == 1 ? "" : "s", profile_activity_name(state->activity),
		      profile_type_name(state->type));
	for (size_t i = 0; i < group->group_size; i++)
		buffer_printf(out, " %u", group[i].thread->tid);
	buffer_u8(out, '\n');
	append_names(out, group);
	append_endpoints(out, group);
	append_frames(out, profile, state->node);
}

int format_stacks(struct buffer *out, const struct profile *profile)
{
	size_t n_threads;
	_cleanup_free_ struct thread_stack *threads = list_threads(profile, &n_threads);
	if (!threads)
		return -ENOMEM;
	for (size_t i = 0; i < n_threads; i += threads[i].group_size) {
		if (i > 0)
			buffer_u8(out, '\n');
		append_group(out, profile, &threads[i]);
	}
	return out->failed ? -ENOMEM : 0;
}

static json_t *frames_json(const struct profile *profile, uint32_t node)
{
	json_auto_t *frames = json_array();
	for (; node != PROFILE_ROOT; node = profile->nodes[node].parent) {
		const struct profile_frame *frame = &profile->frames[profile->nodes[node].frame];
		json_t *entry = json_pack(
			"{so so so so sb}", "method", json_text_or_null(frame->name), "module",
			json_text_or_null(frame->module), "file", json_text_or_null(frame->file),
			"line", json_count_or_null(frame->line), "application", frame->is_own);
		if (json_array_append_new(frames, entry) < 0)
			return NULL;
	}
	return TAKE_PTR(frames);
}

json_t *format_stacks_json(const struct profile *profile)
{
	size_t n_threads = 0;
	_cleanup_free_ struct thread_stack *threads = list_threads(profile, &n_threads);
	json_auto_t *list = threads ? json_array() : NULL;
	for (size_t i = 0; i < n_threads; i++) {
		const struct profile_state *state = &profile->states[threads[i].state];
		json_t *entry =
			json_pack("{sI so so ss ss so}", "tid", (json_int_t)threads[i].thread->tid,
				  "name", json_text_or_null(threads[i].thread->name), "endpoint",
				  json_text_or_null(threads[i].thread->endpoint ?: ""), "activity",
				  profile_activity_name(state->activity), "sample_type",
				  profile_type_name(state->type), "frames",
				  frames_json(profile, state->node));
		if (json_array_append_new(list, entry) < 0)
			return NULL;
	}
	return TAKE_PTR(list);
}

static int compare_chains(const void *left, const void *right)
{
	const struct profile_weight *a = left, *b = right;
	return (a->amount < b->amount) - (a->amount > b->amount)
		       ?: (a->state > b->state) - (a->state < b->state);
}

/* The tallies of MODE_AWAITS, the largest first. NULL if memory ran out. */
static struct profile_weight *list_chains(const struct profile *profile, size_t *count)
{
	struct profile_weight *chains = calloc(profile->tallies.count + 1, sizeof(*chains));
	*count = 0;
	if (!chains)
		return NULL;
	for (size_t i = 0; i < profile->tallies.count; i++)
		if (profile->states[profile->tallies.items[i].state].mode == MODE_AWAITS)
			chains[(*count)++] = profile->tallies.items[i];
	qsort(chains, *count, sizeof(*chains), compare_chains);
	return chains;
}

int format_chains(struct buffer *out, const struct profile *profile)
{
	size_t count;
	_cleanup_free_ struct profile_weight *chains = list_chains(profile, &count);
	for (size_t i = 0; i < count; i++) {
		const char *endpoint = profile->threads[chains[i].thread].endpoint;
		buffer_printf(out, "%ju %s%s, awaiting%s", (uintmax_t)chains[i].amount,
			      endpoint ? "request" : "task", chains[i].amount == 1 ? "" : "s",
			      endpoint ? ": " : "");
		text_append_printable(out, endpoint ?: "");
		buffer_u8(out, '\n');
		append_frames(out, profile, profile->states[chains[i].state].node);
		buffer_u8(out, '\n');
	}
	return !chains || out->failed ? -ENOMEM : 0;
}

json_t *format_chains_json(const struct profile *profile)
{
	size_t count;
	_cleanup_free_ struct profile_weight *chains = list_chains(profile, &count);
	json_auto_t *list = chains ? json_array() : NULL;
	for (size_t i = 0; i < count; i++) {
		json_t *entry = json_pack(
			"{sI so so}", "count", (json_int_t)chains[i].amount, "endpoint",
			json_text_or_null(profile->threads[chains[i].thread].endpoint ?: ""),
			"frames", frames_json(profile, profile->states[chains[i].state].node));
		if (json_array_append_new(list, entry) < 0)
			return NULL;
	}
	return TAKE_PTR(list);
}
