#include "cli/profile/profile.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"

#include <stdarg.h>

#define FIRST_BUCKET_NS (5 * NS_PER_MS)
#define FIRST_FINE_BUCKET_NS (NS_PER_SECOND / 8)
#define INDEX_BITS 23 /* of a state or a thread, in the key of a weight */

_Static_assert(PROFILE_MAX_ITEMS < 1 << INDEX_BITS, "keys hold any index");

static uint64_t pair(uint32_t high, uint32_t low)
{
	return (uint64_t)high << 32 | low;
}

static void weights_deinit(struct profile_weights *weights)
{
	free(weights->items);
	map_deinit(&weights->index);
	*weights = (struct profile_weights){ 0 };
}

static int weights_add(struct profile_weights *weights, struct profile_weight weight, size_t limit)
{
	uint64_t key = ((uint64_t)weight.bucket << INDEX_BITS | weight.thread) << INDEX_BITS |
		       weight.state;
	uint64_t known = map_get(&weights->index, key);
	if (known) {
		weights->items[known - 1].amount += weight.amount;
		return 0;
	}
	if (weights->count >= limit)
		return -E2BIG;
	if (ARRAY_RESERVE(weights->items, weights->capacity, weights->count + 1) < 0 ||
	    map_put(&weights->index, key, weights->count + 1) < 0)
		return -ENOMEM;
	weights->items[weights->count++] = weight;
	return 0;
}

int profile_new(struct profile **out, size_t max_items, enum timeline timeline)
{
	_cleanup_(profile_freep) struct profile *profile = calloc(1, sizeof(*profile));
	if (!profile || ARRAY_RESERVE(profile->nodes, profile->nodes_capacity, 1) < 0 ||
	    ARRAY_RESERVE(profile->threads, profile->threads_capacity, 1) < 0)
		return -ENOMEM;
	profile->threads[profile->n_threads++] = (struct profile_thread){ .name = "" };
	profile->nodes[profile->n_nodes++] = (struct profile_node){ 0 };
	profile->max_items = MIN(max_items, PROFILE_MAX_ITEMS);
	bool is_fine = timeline == TIMELINE_FINE;
	profile->bucket_ns = is_fine ? FIRST_FINE_BUCKET_NS : timeline ? FIRST_BUCKET_NS : 0;
	profile->max_buckets = is_fine ? PROFILE_MAX_FINE_BUCKETS : PROFILE_MAX_BUCKETS;
	*out = TAKE_PTR(profile);
	return 0;
}

void profile_free(struct profile *profile)
{
	for (size_t i = 0; i < profile->n_frames; i++)
		free((char *)profile->frames[i].name);
	for (size_t i = PROFILE_NO_THREAD + 1; i < profile->n_threads; i++)
		free((char *)profile->threads[i].name);
	for (size_t i = 0; i < N_PROFILE_TEXTS; i++)
		free(profile->texts[i]);
	json_decref(profile->causes);
	metrics_deinit(&profile->facts.metrics);
	free(profile->main_spans);
	free(profile->threads);
	map_deinit(&profile->thread_index);
	free(profile->frames);
	free(profile->nodes);
	free(profile->states);
	map_deinit(&profile->frame_index);
	map_deinit(&profile->node_index);
	map_deinit(&profile->state_index);
	profile_forget_times(profile);
	free(profile);
}

void profile_forget_times(struct profile *profile)
{
	weights_deinit(&profile->tallies);
	weights_deinit(&profile->cells);
	profile->n_main_spans = 0;
}

int profile_add_frame(struct profile *profile, const struct profile_frame *frame)
{
	const char *module = frame->module ?: "", *file = frame->line ? frame->file : "";
	uint64_t key = hash_string(hash_string(frame->line, frame->name), file);
	for (uint64_t known; (known = map_get(&profile->frame_index, key)); key++) {
		struct profile_frame *other = &profile->frames[known - 1];
		if (other->line == frame->line && !strcmp(other->name, frame->name) &&
		    !strcmp(other->file, file)) {
			other->is_inferred |= frame->is_inferred;
			return (int)known - 1;
		}
	}

	/* The three texts share the name's allocation. */
	size_t size = strlen(frame->name) + strlen(module) + strlen(file) + 3;
	if (profile->n_frames >= profile->max_items ||
	    profile->n_name_bytes + size > PROFILE_MAX_NAME_BYTES)
		return -E2BIG;
	_cleanup_free_ char *name = malloc(size);
	if (!name ||
	    ARRAY_RESERVE(profile->frames, profile->frames_capacity, profile->n_frames + 1) < 0 ||
	    map_put(&profile->frame_index, key, profile->n_frames + 1) < 0)
		return -ENOMEM;
	profile->n_name_bytes += size;
	char *module_copy = stpcpy(name, frame->name) + 1;
	char *file_copy = stpcpy(module_copy, module) + 1;
	stpcpy(file_copy, file);
	profile->frames[profile->n_frames] = (struct profile_frame){
		TAKE_PTR(name), module_copy,   file_copy,	   frame->line,
		frame->kind,	frame->is_own, frame->is_inferred,
	};
	return (int)profile->n_frames++;
}

int profile_add_node(struct profile *profile, uint32_t parent, uint32_t frame)
{
	uint64_t known = map_get(&profile->node_index, pair(parent, frame));
	if (known)
		return (int)known;
	uint32_t depth = profile->nodes[parent].depth + 1;
	if (profile->n_nodes >= profile->max_items || depth > PROFILE_MAX_DEPTH)
		return -E2BIG;
	if (ARRAY_RESERVE(profile->nodes, profile->nodes_capacity, profile->n_nodes + 1) < 0 ||
	    map_put(&profile->node_index, pair(parent, frame), profile->n_nodes) < 0)
		return -ENOMEM;
	profile->nodes[profile->n_nodes] = (struct profile_node){ parent, frame, depth };
	return (int)profile->n_nodes++;
}

int profile_add_marker(struct profile *profile, uint32_t parent, const char *name)
{
	int r = profile_add_frame(profile, &(struct profile_frame){ name, .kind = FRAME_MARKER });
	return r < 0 ? r : profile_add_node(profile, parent, r);
}

int profile_add_thread(struct profile *profile, const struct profile_thread *thread)
{
	const char *endpoint = thread->endpoint ?: "";
	uint64_t key = hash_string(hash_string(thread->tid, thread->name), endpoint);
	for (uint64_t known; (known = map_get(&profile->thread_index, key)); key++) {
		const struct profile_thread *other = &profile->threads[known];
		if (other->tid == thread->tid && !strcmp(other->name, thread->name) &&
		    !strcmp(other->endpoint ?: "", endpoint))
			return (int)known;
	}

	/* The two texts share the name's allocation. */
	size_t size = strlen(thread->name) + strlen(endpoint) + 2;
	if (profile->n_threads > profile->max_items ||
	    profile->n_name_bytes + size > PROFILE_MAX_NAME_BYTES)
		return -E2BIG;
	struct profile_thread copy = *thread; /* the original may be in the array that grows */
	_cleanup_free_ char *name = malloc(size);
	if (!name ||
	    ARRAY_RESERVE(profile->threads, profile->threads_capacity, profile->n_threads + 1) <
		    0 ||
	    map_put(&profile->thread_index, key, profile->n_threads) < 0)
		return -ENOMEM;
	profile->n_name_bytes += size;
	char *endpoint_copy = stpcpy(name, copy.name) + 1;
	stpcpy(endpoint_copy, endpoint);
	copy.name = TAKE_PTR(name);
	copy.group = 0;
	copy.endpoint = *endpoint ? endpoint_copy : NULL;
	profile->threads[profile->n_threads] = copy;
	return (int)profile->n_threads++;
}

int profile_add_endpoint(struct profile *profile, const char *endpoint)
{
	return endpoint ? profile_add_thread(
				  profile,
				  &(struct profile_thread){ .name = "", .endpoint = endpoint })
			: PROFILE_NO_THREAD;
}

int profile_add_text(struct profile *profile, enum profile_text text, const char *format, ...)
{
	char *line;
	va_list arguments;
	va_start(arguments, format);
	int r = vasprintf(&line, format, arguments);
	va_end(arguments);
	if (r < 0)
		return -ENOMEM;

	_cleanup_(buffer_deinit) struct buffer lines = { 0 };
	if (profile->texts[text])
		buffer_printf(&lines, "%s\n", profile->texts[text]);
	text_append_printable(&lines, line);
	free(line);
	free(TAKE(profile->texts[text], strdup(buffer_string(&lines))));
	return profile->texts[text] && !lines.failed ? 0 : -ENOMEM;
}

int profile_add_lines(struct profile *profile, enum profile_text text, const struct buffer *lines)
{
	const char *first = (const char *)lines->bytes;
	int r = 0;
	for (size_t at = 0; at < lines->size && r == 0; at += strlen(first + at) + 1)
		r = profile_add_text(profile, text, "%s", first + at);
	return r;
}

int profile_add_state(struct profile *profile, struct profile_state state)
{
	uint64_t key =
		pair(state.node,
		     (state.mode * N_ACTIVITIES + state.activity) * N_SAMPLE_TYPES + state.type);
	uint64_t known = map_get(&profile->state_index, key);
	if (known)
		return (int)known - 1;
	if (profile->n_states >= profile->max_items)
		return -E2BIG;
	if (ARRAY_RESERVE(profile->states, profile->states_capacity, profile->n_states + 1) < 0 ||
	    map_put(&profile->state_index, key, profile->n_states + 1) < 0)
		return -ENOMEM;
	profile->states[profile->n_states] = state;
	return (int)profile->n_states++;
}

/* Halves the timeline's resolution. */
static int widen_buckets(struct profile *profile)
{
	_cleanup_(weights_deinit) struct profile_weights narrow = profile->cells;
	profile->cells = (struct profile_weights){ 0 };
	profile->bucket_ns *= 2;
	for (size_t i = 0; i < narrow.count; i++) {
		narrow.items[i].bucket /= 2;
		int r = weights_add(&profile->cells, narrow.items[i], SIZE_MAX);
		if (r < 0)
			return r;
	}
	return 0;
}

/* Returns the thread that stands for this one in cells. */
static int find_group(struct profile *profile, uint32_t index)
{
	const struct profile_thread *thread = &profile->threads[index];
	if (thread->group || !*thread->name)
		return (int)(thread->group ?: index);
	int r = profile_add_thread(
		profile,
		&(struct profile_thread){ .name = thread->name, .endpoint = thread->endpoint });
	profile->threads[index].group = MAX(r, 0);
	return r;
}

static int add_to_timeline(struct profile *profile, struct profile_weight tally, uint64_t from_ns,
			   uint64_t until_ns)
{
	uint64_t amount = tally.amount;
	int group = find_group(profile, tally.thread);
	if (group < 0)
		return group;
	/* One bucket holds no more cells than there are tallies, so widening always makes room. */
	while ((until_ns - 1) / profile->bucket_ns >= profile->max_buckets ||
	       profile->cells.count > profile->max_items) {
		int r = widen_buckets(profile);
		if (r < 0)
			return r;
	}
	while (from_ns < until_ns) {
		uint64_t bucket = from_ns / profile->bucket_ns;
		uint64_t ns = MIN(until_ns, (bucket + 1) * profile->bucket_ns) - from_ns;
		struct profile_weight cell = {
			.state = tally.state,
			.thread = group,
			.bucket = bucket,
			.amount = (unsigned __int128)amount * ns / (until_ns - from_ns),
		};
		int r = cell.amount ? weights_add(&profile->cells, cell, SIZE_MAX) : 0;
		if (r < 0)
			return r;
		amount -= cell.amount;
		from_ns += ns;
	}
	return 0;
}

int profile_add_amount(struct profile *profile, uint32_t state, uint32_t thread, uint64_t from_ns,
		       uint64_t until_ns, uint64_t amount)
{
	if (amount == 0)
		return 0;
	if (MAX(from_ns, until_ns) > INT64_MAX / 2)
		return -E2BIG;
	struct profile_weight tally = { .state = state, .thread = thread, .amount = amount };
	int r = weights_add(&profile->tallies, tally, profile->max_items);
	if (r < 0 || !profile->bucket_ns)
		return r;
	return add_to_timeline(profile, tally, from_ns, MAX(until_ns, from_ns + 1));
}

int profile_add_time(struct profile *profile, uint32_t state, uint32_t thread, uint64_t from_ns,
		     uint64_t until_ns)
{
	if (until_ns <= from_ns)
		return 0;
	int r = profile_add_amount(profile, state, thread, from_ns, until_ns, until_ns - from_ns);
	if (r == 0)
		profile->facts.duration_ns = MAX(profile->facts.duration_ns, until_ns);
	return r;
}

int profile_add_main_span(struct profile *profile, uint32_t state, uint64_t from_ns,
			  uint64_t until_ns)
{
	size_t count = profile->n_main_spans;
	struct profile_span *last = count ? &profile->main_spans[count - 1] : NULL;
	if (last && last->state == state && last->until_ns == from_ns) {
		last->until_ns = until_ns;
	} else if (until_ns > from_ns && count < PROFILE_MAX_MAIN_SPANS) {
		if (ARRAY_RESERVE(profile->main_spans, profile->main_spans_capacity, count + 1) < 0)
			return -ENOMEM;
		profile->main_spans[profile->n_main_spans++] =
			(struct profile_span){ state, from_ns, until_ns };
	}
	return 0;
}

/* Returns the node of `profile` that has the same calls as that of `source`. */
static int copy_path(struct profile *profile, const struct profile *source, uint32_t node)
{
	uint32_t path[PROFILE_MAX_DEPTH], depth = 0;
	for (; node != PROFILE_ROOT; node = source->nodes[node].parent)
		path[depth++] = source->nodes[node].frame;
	int copy = PROFILE_ROOT;
	while (depth-- > 0 && copy >= 0) {
		int frame = profile_add_frame(profile, &source->frames[path[depth]]);
		copy = frame < 0 ? frame : profile_add_node(profile, copy, frame);
	}
	return copy;
}

int profile_add_mode(struct profile *profile, const struct profile *source, enum mode mode)
{
	int r = 0;
	for (size_t i = 0; i < source->tallies.count && r >= 0; i++) {
		struct profile_state state = source->states[source->tallies.items[i].state];
		if (!profile_in_mode(&state, mode) ||
		    (r = copy_path(profile, source, state.node)) < 0)
			continue;
		state.node = r;
		int thread = profile_add_endpoint(
			profile, source->threads[source->tallies.items[i].thread].endpoint);
		if ((r = thread) >= 0 && (r = profile_add_state(profile, state)) >= 0)
			r = profile_add_amount(profile, r, thread, 0, 0,
					       source->tallies.items[i].amount);
	}
	profile->facts.duration_ns += source->facts.duration_ns;
	profile->facts.n_samples[mode] += source->facts.n_samples[mode];
	profile->facts.is_by_ticks[mode] |= source->facts.is_by_ticks[mode];
	return MIN(r, 0);
}

static int take_weights(struct profile_weights *weights, const struct profile_weights *source,
			const uint32_t *state_map)
{
	int r = 0;
	for (size_t i = 0; i < source->count && r == 0; i++) {
		struct profile_weight weight = source->items[i];
		weight.state = state_map[weight.state];
		r = weights_add(weights, weight, SIZE_MAX);
	}
	return r;
}

/* A state that has no weight is left out. */
static int take_states(struct profile *profile, const struct profile *source,
		       const uint32_t *node_map, uint32_t *state_map)
{
	for (size_t i = 0; i < source->tallies.count; i++) {
		struct profile_state state = source->states[source->tallies.items[i].state];
		state.node = node_map[state.node];
		int r = profile_add_state(profile, state);
		if (r < 0)
			return r;
		state_map[source->tallies.items[i].state] = r;
	}
	return 0;
}

int profile_take_times(struct profile *profile, const struct profile *source,
		       const uint32_t *node_map)
{
	_cleanup_free_ uint32_t *state_map = calloc(source->n_states + 1, sizeof(*state_map));
	profile->facts = source->facts;
	if (metrics_copy(&profile->facts.metrics, &source->facts.metrics) < 0 || !state_map)
		return -ENOMEM;
	profile->max_buckets = source->max_buckets;
	profile->causes = json_incref(source->causes);
	profile->bucket_ns = source->bucket_ns;
	profile->shows_lines = source->shows_lines;
	for (size_t i = 0; i < N_PROFILE_TEXTS; i++)
		if (source->texts[i] && !(profile->texts[i] = strdup(source->texts[i])))
			return -ENOMEM;
	/* The threads keep their indexes, as they are added in the same order. */
	for (size_t i = PROFILE_NO_THREAD + 1; i < source->n_threads; i++) {
		int r = profile_add_thread(profile, &source->threads[i]);
		if (r < 0)
			return r;
	}
	int r = take_states(profile, source, node_map, state_map);
	r = r ?: take_weights(&profile->tallies, &source->tallies, state_map);
	r = r ?: take_weights(&profile->cells, &source->cells, state_map);
	for (size_t i = 0; i < source->n_main_spans && r == 0; i++) {
		const struct profile_span *span = &source->main_spans[i];
		r = profile_add_main_span(profile, state_map[span->state], span->from_ns,
					  span->until_ns);
	}
	return r;
}

int profile_merge_threads(struct profile *profile)
{
	_cleanup_(weights_deinit) struct profile_weights apart = profile->tallies;
	profile->tallies = (struct profile_weights){ 0 };
	int r = 0;
	for (size_t i = 0; i < apart.count && r == 0; i++) {
		r = profile_add_endpoint(profile, profile->threads[apart.items[i].thread].endpoint);
		apart.items[i].thread = r;
		r = r < 0 ? r : weights_add(&profile->tallies, apart.items[i], SIZE_MAX);
	}
	return r;
}

uint64_t profile_activity_ns(const struct profile *profile, enum activity activity)
{
	uint64_t ns = 0;
	for (size_t i = 0; i < profile->tallies.count; i++) {
		const struct profile_state *state =
			&profile->states[profile->tallies.items[i].state];
		if (state->mode == MODE_NONE && state->activity == activity)
			ns += profile->tallies.items[i].amount;
	}
	return ns;
}

uint64_t profile_mode_total(const struct profile *profile, enum mode mode)
{
	uint64_t total = 0;
	for (size_t i = 0; i < profile->tallies.count; i++)
		if (profile_in_mode(&profile->states[profile->tallies.items[i].state], mode))
			total += profile->tallies.items[i].amount;
	return total;
}

bool profile_has_waits(const struct profile *profile)
{
	return profile_activity_ns(profile, ACTIVITY_BLOCKED) > 0 ||
	       profile_activity_ns(profile, ACTIVITY_RUNNABLE) > 0 ||
	       (profile->facts.is_system_trace &&
		profile_activity_ns(profile, ACTIVITY_OFF_CPU) > 0);
}

bool profile_is_work(const struct profile_frame *frame, const struct profile_frame *caller)
{
	return frame->kind == FRAME_MARKER && caller && caller->kind != FRAME_MARKER &&
	       strcmp(frame->name, "[unknown]") != 0;
}

bool profile_is_pause(const struct profile_frame *frame)
{
	return frame->kind == FRAME_MARKER && (!strcmp(frame->name, "[GC suspension]") ||
					       !strcmp(frame->name, "[garbage collection]"));
}

bool profile_is_subject(const struct profile_frame *frame)
{
	return frame->kind == FRAME_MARKER &&
	       (!strncmp(frame->name, TYPE_FRAME_PREFIX, strlen(TYPE_FRAME_PREFIX)) ||
		!strncmp(frame->name, AWAIT_FRAME_PREFIX, strlen(AWAIT_FRAME_PREFIX))) &&
	       strcmp(frame->name, "[type loading]") != 0; /* that is the runtime's own work */
}

void profile_append_subject(struct buffer *out, const struct profile_frame *frame)
{
	const char *name = strchr(frame->name, ' ') + 1;
	buffer_append(out, name, MAX(strlen(name), 1) - 1);
}

const char *profile_activity_name(enum activity activity)
{
	static const char *const names[N_ACTIVITIES] = { "running",	"blocked",     "runnable",
							 "not running", "sample lost", "ended" };
	return names[activity];
}

bool profile_has_own_code(const struct profile *profile)
{
	for (size_t i = 0; i < profile->n_frames; i++)
		if (profile->frames[i].is_own)
			return true;
	return false;
}

const char *profile_type_name(enum sample_type type)
{
	static const char *const names[] = { "Error", "External", "Managed" };
	return names[type];
}

void profile_append_place(struct buffer *out, const struct profile_frame *frame)
{
	if (!frame->line)
		return;
	/* The program may have been built on Windows. */
	const char *name = frame->file;
	for (const char *at = name; *at; at++)
		if (*at == '/' || *at == '\\')
			name = at + 1;
	buffer_puts(out, " at ");
	text_append_printable(out, name);
	buffer_printf(out, ":%u", frame->line);
}

void profile_append_frame(struct buffer *out, const struct profile_frame *frame)
{
	text_append_printable(out, frame->name);
	profile_append_place(out, frame);
}
