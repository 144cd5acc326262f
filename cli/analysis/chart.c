#include "cli/analysis/chart.h"

#include "cli/profile/slice.h"

#include <math.h>

#define QUIET_RATIO 1.5
#define QUIET_MARGIN 0.25    /* threads or requests */
#define MIN_TICKS_PER_STEP 8 /* with fewer, chance alone would pass the rules */
#define MIN_TYPICAL_STEPS 4
#define POOL_DISPATCHER "System.Threading.ThreadPoolWorkQueue.Dispatch"

static bool is_marker(const struct profile_frame *frame, const char *prefix)
{
	return frame->kind == FRAME_MARKER && !strncmp(frame->name, prefix, strlen(prefix));
}

static void find_traits(struct chart *chart)
{
	const struct profile *profile = chart->profile;
	for (size_t node = PROFILE_ROOT + 1; node < profile->n_nodes; node++) {
		const struct profile_frame *frame = &profile->frames[profile->nodes[node].frame];
		struct stack_traits traits = chart->traits[profile->nodes[node].parent];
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
		traits.is_yielding |=
			frame->kind != FRAME_MANAGED && strstr(frame->name, "sched_yield");
		traits.lacks_await |= is_marker(frame, AWAIT_NOT_FOUND) ||
				      is_marker(frame, AWAIT_FRAME_PREFIX "free thread]");
		traits.is_pool_work |= strstr(frame->name, POOL_DISPATCHER) != NULL;
		chart->traits[node] = traits;
	}
	for (size_t i = 0; i < profile->n_states; i++)
		if (profile->states[i].mode == MODE_LOCKS)
			chart->traits[profile->states[i].node].is_lock_wait = true;
}

static bool is_in_series(const struct chart *chart, uint32_t index, enum series series)
{
	static const enum mode modes[N_SERIES] = {
		[SERIES_LOCKS] = MODE_LOCKS,	       [SERIES_HOLDERS] = MODE_HOLDERS,
		[SERIES_DEADLOCKS] = MODE_DEADLOCKS,   [SERIES_AWAITS] = MODE_AWAITS,
		[SERIES_IN_FLIGHT] = MODE_AWAITS,      [SERIES_ALLOCATIONS] = MODE_ALLOCATIONS,
		[SERIES_EXCEPTIONS] = MODE_EXCEPTIONS, [SERIES_GROWTH] = MODE_GROWTH,
		[SERIES_CRASH] = MODE_CRASH,
	};
	const struct profile_state *state = &chart->profile->states[index];
	const struct stack_traits *traits = &chart->traits[state->node];
	bool runs = state->activity == ACTIVITY_RUNNING;
	bool blocks =
		state->activity == ACTIVITY_BLOCKED && !traits->is_paused && !traits->is_lock_wait;
	if (state->mode != modes[series])
		return false;
	switch (series) {
	case SERIES_RUNNING:
		return runs;
	case SERIES_RUNNABLE:
		return state->activity == ACTIVITY_RUNNABLE && !traits->is_yielding &&
		       !traits->is_compiling;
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
	case SERIES_IN_FLIGHT:
		return traits->endpoint != NULL;
	default:
		return true;
	}
}

static uint64_t start_of(const struct chart *chart, size_t step)
{
	return MIN(step * chart->step_ns, chart->profile->facts.duration_ns);
}

uint64_t chart_moment(const struct chart *chart, size_t step)
{
	return chart->profile->facts.start_unix_ns + start_of(chart, step);
}

double chart_part(const struct chart *chart, const struct profile_weight *cell,
		  struct stretch stretch)
{
	const struct profile *profile = chart->profile;
	uint64_t last_ns = MAX(profile->facts.duration_ns, 1) - 1;
	uint64_t from_ns = MIN(cell->bucket * profile->bucket_ns, last_ns);
	uint64_t until_ns = MIN(from_ns + profile->bucket_ns, last_ns + 1);
	uint64_t first_ns = MAX(from_ns, stretch.first * chart->step_ns);
	uint64_t end_ns = MIN(until_ns, stretch.end * chart->step_ns);
	return end_ns <= first_ns ? 0
				  : (double)cell->amount * (double)(end_ns - first_ns) /
					    (double)(until_ns - from_ns);
}

static void add_cell(struct chart *chart, const struct profile_weight *cell)
{
	uint64_t bucket_ns = chart->profile->bucket_ns;
	size_t first = MIN(cell->bucket * bucket_ns / chart->step_ns, chart->n_steps - 1);
	size_t end = MIN(howmany((cell->bucket + 1) * bucket_ns, chart->step_ns), chart->n_steps);
	for (size_t step = first; step < end; step++) {
		double part = chart_part(chart, cell, stretch_of_step(step));
		for (enum series series = 0; series < N_SERIES; series++)
			if (chart_counts(chart, cell->state, series))
				chart->amounts[series][step] += part;
	}
}

/* A level is written only when it changes. */
static void carry_levels(struct chart *chart)
{
	struct values *steps = chart->metrics.intervals;
	for (size_t step = 1; step < chart->n_steps; step++)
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

static bool is_typical(const struct chart *chart, enum series series, size_t step)
{
	bool is_of_requests = series == SERIES_AWAITS || series == SERIES_IN_FLIGHT;
	return chart_recorded_ns(chart, stretch_of_step(step)) > 0 &&
	       !(is_of_requests && chart->is_stalled[step]);
}

static double find_usual(const struct chart *chart, enum series series)
{
	double rates[CHART_MAX_STEPS] = { 0 };
	size_t count = 0;
	for (size_t step = 0; step < chart->n_steps; step++)
		if (is_typical(chart, series, step))
			rates[count++] = chart_rate(chart, series, stretch_of_step(step));
	qsort(rates, count, sizeof(*rates), compare_rates);
	return rates[count / 4];
}

int chart_new(struct chart **out, const struct profile *profile)
{
	_cleanup_(chart_freep) struct chart *chart = calloc(1, sizeof(*chart));
	uint64_t duration_ns = MAX(profile->facts.duration_ns, 1);
	uint64_t least_step_ns = MIN_TICKS_PER_STEP * MAX(profile->facts.interval_ns, 1);
	size_t max_steps = MIN(duration_ns / least_step_ns + 1, CHART_MAX_STEPS);
	if (!chart || !(chart->traits = calloc(profile->n_nodes, sizeof(*chart->traits))) ||
	    !(chart->series_bits = calloc(profile->n_states + 1, sizeof(*chart->series_bits))) ||
	    metrics_copy(&chart->metrics, &profile->facts.metrics) < 0 ||
	    metrics_fit(&chart->metrics, duration_ns, max_steps) < 0)
		return -ENOMEM;
	chart->profile = profile;
	chart->step_ns = chart->metrics.interval_ns;
	chart->n_steps = (duration_ns - 1) / chart->step_ns + 1;
	find_traits(chart);
	for (uint32_t state = 0; state < profile->n_states; state++)
		for (enum series series = 0; series < N_SERIES; series++)
			chart->series_bits[state] |= (uint32_t)is_in_series(chart, state, series)
						     << series;
	carry_levels(chart);
	for (size_t i = 0; i < profile->cells.count; i++)
		add_cell(chart, &profile->cells.items[i]);
	for (enum series series = 0; series < N_SERIES; series++)
		chart->usual[series] = find_usual(chart, series);
	*out = TAKE_PTR(chart);
	return 0;
}

void chart_free(struct chart *chart)
{
	free(chart->traits);
	free(chart->series_bits);
	metrics_deinit(&chart->metrics);
	free(chart);
}

void chart_mark_stalled(struct chart *chart, struct stretch stretch)
{
	size_t n_left = 0;
	for (size_t step = 0; step < chart->n_steps; step++)
		n_left += (step < stretch.first || step >= stretch.end) &&
			  is_typical(chart, SERIES_AWAITS, step);
	if (n_left < MIN_TYPICAL_STEPS)
		return;
	for (size_t step = stretch.first; step < stretch.end; step++)
		chart->is_stalled[step] = true;
	chart->usual[SERIES_AWAITS] = find_usual(chart, SERIES_AWAITS);
	chart->usual[SERIES_IN_FLIGHT] = find_usual(chart, SERIES_IN_FLIGHT);
}

double chart_recorded_ns(const struct chart *chart, struct stretch stretch)
{
	uint64_t ns = 0;
	for (size_t step = stretch.first; step < stretch.end; step++)
		if (chart->amounts[SERIES_THREADS][step] > 0)
			ns += start_of(chart, step + 1) - start_of(chart, step);
	return (double)ns;
}

double chart_sum(const struct chart *chart, enum series series, struct stretch stretch)
{
	double sum = 0;
	for (size_t step = stretch.first; step < stretch.end; step++)
		sum += chart->amounts[series][step];
	return sum;
}

static double per_recorded_ns(const struct chart *chart, double amount, struct stretch stretch)
{
	double ns = chart_recorded_ns(chart, stretch);
	return ns > 0 ? amount / ns : 0;
}

double chart_rate(const struct chart *chart, enum series series, struct stretch stretch)
{
	return per_recorded_ns(chart, chart_sum(chart, series, stretch), stretch);
}

bool chart_is_quiet(const struct chart *chart, enum series series, size_t step)
{
	return is_typical(chart, series, step) &&
	       chart_rate(chart, series, stretch_of_step(step)) <
		       QUIET_RATIO * chart->usual[series] + QUIET_MARGIN;
}

struct quiet_time chart_quiet_time(const struct chart *chart, enum series series,
				   struct stretch stretch)
{
	struct quiet_time quiet = { 0 };
	for (size_t step = stretch.first; step < stretch.end; step++) {
		if (!chart_is_quiet(chart, series, step))
			continue;
		quiet.ns += chart_recorded_ns(chart, stretch_of_step(step));
		quiet.amount += chart->amounts[series][step];
		quiet.n_requests += chart_metric(chart, METRIC_REQUESTS, stretch_of_step(step));
	}
	return quiet;
}

double chart_metric(const struct chart *chart, enum metric metric, struct stretch stretch)
{
	double result = 0;
	for (size_t step = stretch.first; step < stretch.end; step++) {
		double value = (double)chart->metrics.intervals[step].at[metric];
		result = metric_is_total(metric) ? result + value : fmax(result, value);
	}
	return result;
}

double chart_metric_rate(const struct chart *chart, enum metric metric, struct stretch stretch)
{
	return per_recorded_ns(chart, chart_metric(chart, metric, stretch), stretch);
}
