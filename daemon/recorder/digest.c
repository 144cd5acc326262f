#include "daemon/recorder/digest.h"

#include "base/hash.h"

#define SUM_SPAN_NS (8 * NS_PER_SECOND)
#define MAX_SUMS 1024
#define CENSUS_SPAN_NS (60 * NS_PER_SECOND)

void digest_deinit(struct digest *digest)
{
	encoder_deinit(&digest->encoder);
	map_deinit(&digest->changed_tids);
	event_list_deinit(&digest->sums);
	map_deinit(&digest->sum_positions);
	for (size_t i = 0; i < N_DIGEST_PICKS; i++)
		stack_unref(digest->picks[i].stack);
}

static void note_threads(struct digest *digest, const struct encoder *samples, uint64_t time_ns)
{
	MAP_FOREACH(entry, &digest->changed_tids) {
		struct sample sample = { .time_ns = time_ns, .tid = entry->key };
		int r = encoder_read_thread(samples, &sample);
		digest->encoder.samples.failed |= r < 0;
		if (sample.activity != ACTIVITY_ENDED ||
		    map_get(&digest->encoder.threads, sample.tid))
			encoder_add(&digest->encoder, &sample);
		stack_unref(sample.stack);
	}
	map_clear(&digest->changed_tids);
}

void digest_add(struct digest *digest, const struct encoder *samples, const struct sample *sample)
{
	uint64_t time_ns = MAX(sample->time_ns, samples->until_ns);
	if (time_ns > digest->next_instant_ns) {
		note_threads(digest, samples, digest->next_instant_ns);
		digest->next_instant_ns = roundup(time_ns, DIGEST_INTERVAL_NS);
	}
	digest->encoder.samples.failed |= map_put(&digest->changed_tids, sample->tid, true) < 0;
}

static void write_sums(struct digest *digest)
{
	for (size_t i = 0; i < digest->sums.count; i++)
		encoder_add_event(&digest->encoder, &digest->sums.items[i]);
	event_list_deinit(&digest->sums);
	map_clear(&digest->sum_positions);
}

static void add_to_sum(struct digest *digest, const struct event *event)
{
	struct event_list *sums = &digest->sums;
	if (event->until_ns > digest->sums_due_ns || sums->count == MAX_SUMS) {
		write_sums(digest);
		digest->sums_due_ns = event->until_ns + SUM_SPAN_NS;
	}
	uint64_t key = hash_mix(event->stack ? event->stack->hash : 0, event->kind);
	size_t position = map_get(&digest->sum_positions, key), count = sums->count;
	if (!position) {
		event_list_add(sums, event);
		digest->encoder.samples.failed |=
			sums->count == count || map_put(&digest->sum_positions, key, count + 1) < 0;
		return;
	}
	struct event *sum = &sums->items[position - 1];
	sum->from_ns = MIN(sum->from_ns, event->from_ns);
	sum->until_ns = MAX(sum->until_ns, event->until_ns);
	if (event->kind == EVENT_METRICS)
		return metrics_add(&sum->values, &event->values);
	for (enum request_value value = 0; value <= REQUEST_SAMPLES; value++)
		if (values_have(&event->values, value))
			values_set(&sum->values, value,
				   sum->values.at[value] + event->values.at[value]);
}

static void write_picks(struct digest *digest)
{
	for (size_t i = 0; i < N_DIGEST_PICKS; i++) {
		if (digest->n_candidates[i] > 0)
			encoder_add_event(&digest->encoder, &digest->picks[i]);
		stack_unref(digest->picks[i].stack);
		digest->picks[i] = (struct event){ 0 };
		digest->n_candidates[i] = 0;
	}
}

/* A sample is picked in proportion to its weight, so each stack's share is right on average. */
static void consider_pick(struct digest *digest, const struct event *event)
{
	if (event->until_ns > digest->picks_due_ns) {
		write_picks(digest);
		digest->picks_due_ns = event->until_ns + DIGEST_INTERVAL_NS;
	}
	size_t index = event->kind - EVENT_SMALL_ALLOCATION;
	struct event *pick = &digest->picks[index];
	uint64_t weight = event->values.at[SAMPLED_WEIGHT];
	uint64_t total = pick->values.at[SAMPLED_WEIGHT] + weight;
	double by_count = 1 / (double)++digest->n_candidates[index];
	if (erand48(digest->random) < (total ? (double)weight / (double)total : by_count)) {
		stack_ref(event->stack);
		stack_unref(TAKE(*pick, *event).stack);
	}
	values_set(&pick->values, SAMPLED_WEIGHT, total);
}

static void consider_census(struct digest *digest, struct event census)
{
	digest->fall_bytes = MAX(digest->fall_bytes, census.values.at[CENSUS_FALL_BYTES]);
	digest->keeps_census = census.until_ns >= digest->census_due_ns;
	if (!digest->keeps_census)
		return;
	digest->census_due_ns = census.until_ns + CENSUS_SPAN_NS;
	values_set(&census.values, CENSUS_FALL_BYTES, TAKE(digest->fall_bytes, 0));
	encoder_add_event(&digest->encoder, &census);
}

void digest_add_event(struct digest *digest, const struct event *event)
{
	switch (event->kind) {
	case EVENT_METRICS:
	case EVENT_AWAIT:
	case EVENT_REQUESTS:
		return add_to_sum(digest, event);
	case EVENT_SMALL_ALLOCATION:
	case EVENT_LARGE_ALLOCATION:
	case EVENT_THROW:
		return consider_pick(digest, event);
	case EVENT_CENSUS:
		return consider_census(digest, *event);
	case EVENT_CENSUS_TYPE:
		if (digest->keeps_census)
			encoder_add_event(&digest->encoder, event);
		return;
	case EVENT_EXIT:
		return encoder_add_event(&digest->encoder, event);
	}
}

void digest_settle(struct digest *digest, const struct encoder *samples)
{
	note_threads(digest, samples, MIN(digest->next_instant_ns, samples->until_ns));
	write_picks(digest);
	write_sums(digest);
	digest->encoder.until_ns = samples->until_ns;
}
