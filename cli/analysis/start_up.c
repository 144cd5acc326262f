/*
 * A step is a line of the application that the main thread stayed in. The lines of Main come first.
 * One of them is replaced by the lines of the method that it calls, if a few of those cover it.
 */
#include "cli/analysis/start_up.h"

#include "cli/io/json.h"
#include "cli/profile/places.h"

#define MIN_STEP_NS (25 * NS_PER_MS) /* doubles until there are few enough */
#define MAX_STEPS 20
#define MAX_PARTS 8
#define MIN_PARTS_SHARE 0.7
#define MAX_DEPTH 12

/* The main thread's spans [first, end), which are all under `frame`. That may be NULL. */
struct step {
	size_t first, end;
	const struct profile_frame *frame;
};

/* The application's frames of one span, from the outermost. Past them, the innermost repeats. */
struct own_frames {
	const struct profile_frame *at[MAX_DEPTH];
};

struct walk {
	const struct chart *chart;
	struct own_frames *frames; /* by span */
	uint64_t min_ns;
	struct step steps[MAX_STEPS];
	size_t n_steps; /* may be more than were kept */
};

static void find_own_frames(const struct profile *profile, uint32_t state, struct own_frames *out)
{
	const struct profile_frame *own[PROFILE_MAX_DEPTH];
	size_t count = 0;
	for (uint32_t node = profile->states[state].node; node != PROFILE_ROOT;
	     node = profile->nodes[node].parent)
		if (profile->frames[profile->nodes[node].frame].is_own)
			own[count++] = &profile->frames[profile->nodes[node].frame];
	for (size_t depth = 0; depth < MAX_DEPTH; depth++)
		out->at[depth] = count ? own[count - 1 - MIN(depth, count - 1)] : NULL;
}

static uint64_t length_of(const struct walk *walk, struct step step)
{
	const struct profile_span *spans = walk->chart->profile->main_spans;
	return spans[step.end - 1].until_ns - spans[step.first].from_ns;
}

static struct step next_run(const struct walk *walk, size_t first, size_t end, size_t depth)
{
	struct step run = { first, first, walk->frames[first].at[depth] };
	while (run.end < end && walk->frames[run.end].at[depth] == run.frame)
		run.end++;
	return run;
}

/* Finds the next part of `whole` from `*position` on. Short visits elsewhere do not end a part. */
static bool next_part(const struct walk *walk, struct step whole, size_t depth, size_t *position,
		      struct step *part)
{
	bool is_found = false;
	while (*position < whole.end) {
		struct step run = next_run(walk, *position, whole.end, depth);
		bool is_long = length_of(walk, run) >= walk->min_ns;
		if (is_found && run.frame == part->frame)
			part->end = run.end;
		else if (is_found && is_long)
			break;
		else if (is_long)
			*part = run;
		is_found |= is_long;
		*position = run.end;
	}
	return is_found;
}

static bool has_few_parts(const struct walk *walk, struct step whole, size_t depth)
{
	struct step part;
	uint64_t ns = 0, count = 0;
	for (size_t position = whole.first; next_part(walk, whole, depth, &position, &part);
	     count++)
		ns += length_of(walk, part);
	return count <= MAX_PARTS && (double)ns >= MIN_PARTS_SHARE * (double)length_of(walk, whole);
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds it. */
static void add_parts(struct walk *walk, struct step whole, size_t depth)
{
	struct step part;
	for (size_t position = whole.first; next_part(walk, whole, depth, &position, &part);)
		if (depth + 1 < MAX_DEPTH && has_few_parts(walk, part, depth + 1))
			add_parts(walk, part, depth + 1);
		else if (walk->n_steps++ < MAX_STEPS)
			walk->steps[walk->n_steps - 1] = part;
}

/* The managed method that `caller` calls in the state's stack, or NULL. */
static const struct profile_frame *find_call(const struct profile *profile, uint32_t state,
					     const struct profile_frame *caller)
{
	const struct profile_frame *callee = NULL;
	for (uint32_t node = profile->states[state].node; node != PROFILE_ROOT;
	     node = profile->nodes[node].parent) {
		const struct profile_frame *frame = &profile->frames[profile->nodes[node].frame];
		if (frame == caller)
			return callee;
		callee = frame->kind == FRAME_MANAGED ? frame : NULL;
	}
	return NULL;
}

static json_t *step_json(const struct walk *walk, struct step step)
{
	const struct chart *chart = walk->chart;
	const struct profile_span *spans = chart->profile->main_spans;
	_cleanup_(map_deinit) struct map ns_by_call = { 0 };
	const struct profile_frame *call = NULL;
	double running_ns = 0, compiling_ns = 0, length_ns = (double)length_of(walk, step);
	for (size_t i = step.first; i < step.end; i++) {
		uint64_t ns = spans[i].until_ns - spans[i].from_ns;
		running_ns += chart_counts(chart, spans[i].state, SERIES_RUNNING) ? (double)ns : 0;
		compiling_ns +=
			chart_counts(chart, spans[i].state, SERIES_COMPILING) ? (double)ns : 0;
		const struct profile_frame *callee =
			find_call(chart->profile, spans[i].state, step.frame);
		ns += map_get(&ns_by_call, (uintptr_t)callee);
		if (map_put(&ns_by_call, (uintptr_t)callee, ns) < 0)
			return NULL;
		call = (double)ns > length_ns / 2 ? callee : call;
	}
	uint64_t start_ns = chart_moment(chart, 0);
	json_t *json = json_pack(
		"{so so so sf sf}", "from_time", json_moment(start_ns + spans[step.first].from_ns),
		"until_time", json_moment(start_ns + spans[step.end - 1].until_ns), "call",
		json_text_or_null(call ? call->name : ""), "running_share", running_ns / length_ns,
		"compiling_share", compiling_ns / length_ns);
	place_set(json, step.frame);
	return json;
}

json_t *start_up_describe(const struct chart *chart)
{
	const struct profile *profile = chart->profile;
	if (profile->n_main_spans == 0)
		return json_null();
	_cleanup_free_ struct own_frames *frames = calloc(profile->n_main_spans, sizeof(*frames));
	if (!frames)
		return NULL;
	for (size_t i = 0; i < profile->n_main_spans; i++)
		find_own_frames(profile, profile->main_spans[i].state, &frames[i]);
	struct walk walk = { chart, frames, .min_ns = MIN_STEP_NS };
	for (;; walk.min_ns *= 2, walk.n_steps = 0) {
		add_parts(&walk, (struct step){ .end = profile->n_main_spans }, 0);
		if (walk.n_steps <= MAX_STEPS)
			break;
	}
	json_auto_t *list = json_array();
	for (size_t i = 0; i < walk.n_steps; i++)
		if (json_array_append_new(list, step_json(&walk, walk.steps[i])) < 0)
			return NULL;
	return TAKE_PTR(list);
}
