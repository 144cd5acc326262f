#include "cli/profile/cause_reader.h"

/* Small and large objects have a counter and a breakpoint each, and so an estimate each. */
enum stream {
	STREAM_SMALL,
	STREAM_LARGE,
	STREAM_THROWS,
	N_STREAMS,
};

struct process_causes {
	struct estimate estimates[N_STREAMS];
	struct growth growth;
	bool allocates_by_ticks; /* a tick does not know the size of its object */
};

void cause_reader_deinit(struct cause_reader *reader)
{
	MAP_FOREACH(entry, &reader->by_source) {
		struct process_causes *process = entry->pointer;
		for (size_t i = 0; i < N_STREAMS; i++)
			estimate_deinit(&process->estimates[i]);
		growth_deinit(&process->growth);
		free(process);
	}
	map_deinit(&reader->by_source);
}

static int find_process(struct cause_reader *reader, uint32_t source, struct process_causes **out)
{
	if ((*out = map_get_pointer(&reader->by_source, source)))
		return 0;
	if (reader->by_source.count == CAUSE_READER_MAX_PROCESSES)
		return -E2BIG;
	_cleanup_free_ struct process_causes *process = calloc(1, sizeof(*process));
	if (!process || map_put_pointer(&reader->by_source, source, process) < 0)
		return -ENOMEM;
	for (enum stream stream = 0; stream < N_STREAMS; stream++)
		process->estimates[stream].mode =
			stream == STREAM_THROWS ? MODE_EXCEPTIONS : MODE_ALLOCATIONS;
	*out = TAKE_PTR(process);
	return 0;
}

static int add_state(struct profile *profile, const struct placed_cause *cause, enum mode mode)
{
	return profile_add_state(profile, (struct profile_state){ .node = cause->node,
								  .type = SAMPLE_TYPE_MANAGED,
								  .mode = mode });
}

static int add_metrics(struct profile *profile, struct process_causes *process,
		       const struct placed_cause *cause)
{
	const uint64_t *at = cause->values->at;
	uint64_t totals[N_STREAMS] = { at[METRIC_SMALL_BYTES], at[METRIC_LARGE_BYTES],
				       at[METRIC_THROWS] };
	if (process->allocates_by_ticks)
		totals[STREAM_SMALL] += TAKE(totals[STREAM_LARGE], 0);
	int r = metrics_add_span(&profile->facts.metrics, cause->values, cause->from_ns,
				 cause->until_ns);
	for (size_t i = 0; i < N_STREAMS && r == 0; i++) {
		process->estimates[i].root = cause->node;
		r = estimate_add_total(&process->estimates[i], profile, totals[i], cause->from_ns,
				       cause->until_ns);
	}
	return r;
}

static int add_sample(struct profile *profile, struct process_causes *process, enum stream stream,
		      const struct placed_cause *cause)
{
	struct estimate *estimate = &process->estimates[stream];
	struct estimated_sample sample = {
		.state = ESTIMATE_LEFT_OUT,
		.thread = cause->thread,
		.time_ns = cause->until_ns,
		.weight = (double)cause->values->at[SAMPLED_WEIGHT] /
			  (stream == STREAM_THROWS ? WEIGHT_PER_THROW : 1),
		.is_by_tick = cause->values->at[SAMPLED_BY_TICK],
	};
	if (stream != STREAM_THROWS)
		process->allocates_by_ticks = sample.is_by_tick;
	if (cause->node != ESTIMATE_LEFT_OUT &&
	    (sample.state = add_state(profile, cause, estimate->mode)) < 0)
		return sample.state;
	return estimate_add_sample(estimate, profile, &sample);
}

static int add_exit(struct profile *profile, const struct placed_cause *cause)
{
	struct profile_facts *facts = &profile->facts;
	struct ending ending = ending_of_values(cause->values);
	/* Of several ends, the last abnormal one is the news. */
	if (ending_is_abnormal(ending) || facts->n_abnormal_exits == 0) {
		facts->ending = ending;
		facts->exit_ns = cause->until_ns;
	}
	facts->n_exits++;
	facts->n_abnormal_exits += ending_is_abnormal(ending);
	if (cause->node == ESTIMATE_LEFT_OUT || cause->thread == PROFILE_NO_THREAD)
		return 0;
	int r = add_state(profile, cause, MODE_CRASH);
	facts->n_samples[MODE_CRASH]++;
	return r < 0 ? r
		     : profile_add_amount(profile, r, cause->thread, cause->until_ns,
					  cause->until_ns, 1);
}

static int add_await(const struct cause_reader *reader, const struct placed_cause *cause)
{
	const uint64_t *at = cause->values->at;
	if (cause->node == ESTIMATE_LEFT_OUT)
		return 0;
	int r = add_state(reader->profile, cause, MODE_AWAITS);
	reader->profile->facts.n_samples[MODE_AWAITS] += at[REQUEST_SAMPLES];
	return r < 0 ? r
		     : profile_add_amount(reader->profile, r, cause->thread, cause->from_ns,
					  cause->until_ns,
					  at[reader->lists_requests ? REQUEST_LISTED : REQUEST_NS]);
}

static int add_requests(struct profile *profile, const struct placed_cause *cause)
{
	const uint64_t *at = cause->values->at;
	profile->facts.request_starts += at[REQUEST_STARTS];
	if (cause->thread == PROFILE_NO_THREAD)
		profile->facts.unseen_starts += at[REQUEST_ROUGH_STARTS];
	for (size_t i = 0; i < N_REQUEST_VALUES && cause->node != ESTIMATE_LEFT_OUT; i++)
		profile->threads[cause->thread].requests[i] += at[i];
	return 0;
}

int cause_reader_add(struct cause_reader *reader, const struct placed_cause *cause)
{
	struct profile *profile = reader->profile;
	struct process_causes *process;
	int r = find_process(reader, cause->source, &process);
	if (r < 0)
		return r;
	switch (cause->kind) {
	case EVENT_METRICS:
		return add_metrics(profile, process, cause);
	case EVENT_SMALL_ALLOCATION:
		return add_sample(profile, process, STREAM_SMALL, cause);
	case EVENT_LARGE_ALLOCATION:
		return add_sample(profile, process, STREAM_LARGE, cause);
	case EVENT_THROW:
		return add_sample(profile, process, STREAM_THROWS, cause);
	case EVENT_CENSUS:
		return growth_add_census(&process->growth, cause->until_ns, cause->values);
	case EVENT_CENSUS_TYPE:
		if (cause->node == ESTIMATE_LEFT_OUT)
			return 0;
		r = add_state(profile, cause, MODE_GROWTH);
		return r < 0 ? r : growth_add_type(&process->growth, r, cause->values);
	case EVENT_EXIT:
		return add_exit(profile, cause);
	case EVENT_AWAIT:
		return add_await(reader, cause);
	case EVENT_REQUESTS:
		return add_requests(profile, cause);
	}
	return 0;
}

int cause_reader_finish(struct cause_reader *reader)
{
	int r = 0;
	MAP_FOREACH(entry, &reader->by_source) {
		struct process_causes *process = entry->pointer;
		for (size_t i = 0; i < N_STREAMS; i++)
			r = r ?: estimate_finish(&process->estimates[i], reader->profile);
		r = r ?: growth_finish(&process->growth, reader->profile);
	}
	return r;
}
