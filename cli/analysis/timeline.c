#include "cli/analysis/timeline.h"

#include "cli/profile/slice.h"

#include <math.h>

#define QUIET_RATIO 1.5
#define QUIET_MARGIN 0.25 /* threads or requests */
#define POOL_DISPATCHER "System.Threading.ThreadPoolWorkQueue.Dispatch"

static bool is_marker(const struct profile_frame *frame, const char *prefix)
{
	return frame->kind == FRAME_MARKER && !strncmp(frame->name, prefix, strlen(prefix));
}

static void find_traits(struct timeline *timeline)
{
	const struct profile *profile = timeline->profile;
	for (size_t node = PROFILE_ROOT + 1; node < profile->n_nodes; node++) {
		const struct profile_frame *frame = &profile->frames[profile->nodes[node].frame];
		struct stack_traits traits = timeline->traits[profile->nodes[node].parent];
		if (frame->is_own)
			traits.own = frame;
		else if (is_marker(frame, SLICE_ENDPOINT_PREFIX))
			traits.endpoint = frame;
		else if (profile_is_subject(frame))
			traits.subject = frame;
		traits.is_paused |= profile_is_pause(frame);
		traits.is_throwing |= is_marker(frame, "[exception dispatch]");
		traits.is_compiling |= is_marker(frame, "[JIT compilation]") ||
				       is_marker(frame, "[tiered compilation]");
		traits.lacks_await |= is_marker(frame, AWAIT_NOT_FOUND);
		traits.is_pool_work |= strstr(frame->name, POOL_DISPATCHER) != NULL;
		timeline->traits[node] = traits;
	}
	for (size_t i = 0; i < profile->n_states; i++)
		if (profile->states[i].mode == MODE_LOCKS)
			timeline->traits[profile->states[i].node].is_lock_wait = true;
}

bool timeline_counts(const struct timeline *timeline, uint32_t index, enum series series)
{
	static const enum mode modes[N_SERIES] = {
		[SERIES_LOCKS] = MODE_LOCKS,
		[SERIES_HOLDERS] = MODE_HOLDERS,
		[SERIES_DEADLOCKS] = MODE_DEADLOCKS,
		[SERIES_AWAITS] = MODE_AWAITS,
		[SERIES_ALLOCATIONS] = MODE_ALLOCATIONS,
		[SERIES_EXCEPTIONS] = MODE_EXCEPTIONS,
		[SERIES_GROWTH] = MODE_GROWTH,
		[SERIES_CRASH] = MODE_CRASH,
	};
	const struct profile_state *state = &timeline->profile->states[index];
	const struct stack_traits *traits = &timeline->traits[state->node];
	bool runs = state->activity == ACTIVITY_RUNNING;
	bool blocks =
		state->activity == ACTIVITY_BLOCKED && !traits->is_paused && !traits->is_lock_wait;
	if (state->mode != modes[series])
		return false;
	switch (series) {
	case SERIES_RUNNING:
		return runs;
	case SERIES_RUNNABLE:
		return state->activity == ACTIVITY_RUNNABLE;
	case SERIES_COMPILING:
		return runs && traits->is_compiling;
	case SERIES_THROWING:
		return runs && traits->is_throwing;
	case SERIES_REQUESTS_BLOCKED:
		return blocks && traits->endpoint;
	case SERIES_POOL_BLOCKED:
		return blocks && traits->is_pool_work;
	case SERIES_AWAITS:
		return traits->endpoint && !traits->lacks_await;
	default:
		return true;
	}
}

static uint64_t start_of(const struct timeline *timeline, size_t step)
{
	return MIN(step * timeline->step_ns, timeline->profile->facts.duration_ns);
}

uint64_t timeline_moment(const struct timeline *timeline, size_t step)
{
	return timeline->profile->facts.start_unix_ns + start_of(timeline, step);
}

double timeline_part(const struct timeline *timeline, const struct profile_weight *cell,
		     struct stretch stretch)
{
	const struct profile *profile = timeline->profile;
	uint64_t last_ns = MAX(profile->facts.duration_ns, 1) - 1;
	uint64_t from_ns = MIN(cell->bucket * profile->bucket_ns, last_ns);
	uint64_t until_ns = MIN(from_ns + profile->bucket_ns, last_ns + 1);
	uint64_t first_ns = MAX(from_ns, stretch.first * timeline->step_ns);
	uint64_t end_ns = MIN(until_ns, stretch.end * timeline->step_ns);
	return end_ns <= first_ns ? 0
				  : (double)cell->amount * (double)(end_ns - first_ns) /
					    (double)(until_ns - from_ns);
}

static void add_cell(struct timeline *timeline, const struct profile_weight *cell)
{
	uint64_t bucket_ns = timeline->profile->bucket_ns;
	size_t first = MIN(cell->bucket * bucket_ns / timeline->step_ns, timeline->n_steps - 1);
	size_t end = MIN(first + bucket_ns / timeline->step_ns + 2, timeline->n_steps);
	for (enum series series = 0; series < N_SERIES; series++)
		if (timeline_counts(timeline, cell->state, series))
			for (size_t step = first; step < end; step++)
				timeline->amounts[series][step] +=
					timeline_part(timeline, cell, stretch_of_step(step));
}

/* A level is written only when it changes. */
static void carry_levels(struct timeline *timeline)
{
	struct values *steps = timeline->metrics.intervals;
	for (size_t step = 1; step < timeline->n_steps; step++)
		for (enum metric metric = 0; metric < N_METRICS; metric++)
			if (!metric_is_total(metric) && !values_have(&steps[step], metric) &&
			    values_have(&steps[step - 1], metric))
				values_set(&steps[step], metric, steps[step - 1].at[metric]);
}

static int compare_rates(const void *left, const void *right)
{
	const double *a = left, *b = right;
	return (*a > *b) - (*a < *b);
}

static double find_usual(const struct timeline *timeline, enum series series)
{
	double rates[TIMELINE_MAX_STEPS] = { 0 };
	size_t count = 0;
	for (size_t step = 0; step < timeline->n_steps; step++)
		if (timeline_recorded_ns(timeline, stretch_of_step(step)) > 0)
			rates[count++] = timeline_rate(timeline, series, stretch_of_step(step));
	qsort(rates, count, sizeof(*rates), compare_rates);
	return rates[count / 4];
}

int timeline_new(struct timeline **out, const struct profile *profile)
{
	_cleanup_(timeline_freep) struct timeline *timeline = calloc(1, sizeof(*timeline));
	if (!timeline || !(timeline->traits = calloc(profile->n_nodes, sizeof(*timeline->traits))))
		return -ENOMEM;
	uint64_t duration_ns = MAX(profile->facts.duration_ns, 1);
	timeline->profile = profile;
	timeline->metrics = profile->facts.metrics;
	metrics_fit(&timeline->metrics, duration_ns, TIMELINE_MAX_STEPS);
	timeline->step_ns = timeline->metrics.interval_ns;
	timeline->n_steps = (duration_ns - 1) / timeline->step_ns + 1;
	find_traits(timeline);
	carry_levels(timeline);
	for (size_t i = 0; i < profile->cells.count; i++)
		add_cell(timeline, &profile->cells.items[i]);
	for (enum series series = 0; series < N_SERIES; series++)
		timeline->usual[series] = find_usual(timeline, series);
	*out = TAKE_PTR(timeline);
	return 0;
}

void timeline_free(struct timeline *timeline)
{
	free(timeline->traits);
	free(timeline);
}

double timeline_recorded_ns(const struct timeline *timeline, struct stretch stretch)
{
	uint64_t ns = 0;
	for (size_t step = stretch.first; step < stretch.end; step++)
		if (timeline->amounts[SERIES_THREADS][step] > 0)
			ns += start_of(timeline, step + 1) - start_of(timeline, step);
	return (double)ns;
}

double timeline_sum(const struct timeline *timeline, enum series series, struct stretch stretch)
{
	double sum = 0;
	for (size_t step = stretch.first; step < stretch.end; step++)
		sum += timeline->amounts[series][step];
	return sum;
}

static double per_recorded_ns(const struct timeline *timeline, double amount,
			      struct stretch stretch)
{
	double ns = timeline_recorded_ns(timeline, stretch);
	return ns > 0 ? amount / ns : 0;
}

double timeline_rate(const struct timeline *timeline, enum series series, struct stretch stretch)
{
	return per_recorded_ns(timeline, timeline_sum(timeline, series, stretch), stretch);
}

bool timeline_is_quiet(const struct timeline *timeline, enum series series, size_t step)
{
	return timeline_recorded_ns(timeline, stretch_of_step(step)) > 0 &&
	       timeline_rate(timeline, series, stretch_of_step(step)) <
		       QUIET_RATIO * timeline->usual[series] + QUIET_MARGIN;
}

struct quiet_time timeline_quiet_time(const struct timeline *timeline, enum series series)
{
	struct quiet_time quiet = { 0 };
	for (size_t step = 0; step < timeline->n_steps; step++) {
		if (!timeline_is_quiet(timeline, series, step))
			continue;
		quiet.ns += timeline_recorded_ns(timeline, stretch_of_step(step));
		quiet.amount += timeline->amounts[series][step];
		quiet.n_requests +=
			timeline_metric(timeline, METRIC_REQUESTS, stretch_of_step(step));
	}
	return quiet;
}

double timeline_metric(const struct timeline *timeline, enum metric metric, struct stretch stretch)
{
	double result = 0;
	for (size_t step = stretch.first; step < stretch.end; step++) {
		double value = (double)timeline->metrics.intervals[step].at[metric];
		result = metric_is_total(metric) ? result + value : fmax(result, value);
	}
	return result;
}

double timeline_metric_rate(const struct timeline *timeline, enum metric metric,
			    struct stretch stretch)
{
	return per_recorded_ns(timeline, timeline_metric(timeline, metric, stretch), stretch);
}
