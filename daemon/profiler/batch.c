#include "daemon/profiler/batch.h"

#include "base/array.h"
#include "base/clock.h"

/* Past the limit, bare records still fit in this much more. */
#define BARE_RECORDS_BYTES (2 << 20)
/* A buffer that a burst grew past this is given back. */
#define KEPT_RECORD_BYTES (1 << 20)

bool batch_append_record(struct buffer *records, const struct record *record, size_t size)
{
	struct record bare = *record;
	bool whole = size == sizeof(bare) || records->size + size <= BATCH_MAX_RECORD_BYTES;
	if (!whole) {
		bare.kind = RECORD_LOST;
		record = &bare;
		size = sizeof(bare);
	}
	if (records->size > BATCH_MAX_RECORD_BYTES + BARE_RECORDS_BYTES ||
	    !buffer_reserve(records, sizeof(uint64_t) + size))
		return false;
	buffer_u64(records, size);
	buffer_append(records, record, size);
	return whole;
}

static bool is_scheduler(const struct function *function)
{
	return function->kind == FRAME_KERNEL &&
	       (strstr(function->name, "schedule") || !strcmp(function->name, "do_nanosleep"));
}

/*
 * Taken on resume, a wait's kernel stack goes on through the scheduler into our own program. Taken
 * from outside, it stops short of the scheduler. One wait must not have two stacks.
 */
static void drop_scheduler_frames(struct stack **stack)
{
	const struct function **frames = (*stack)->frames;
	uint32_t n_frames = (*stack)->n_frames, first = 0;
	while (first < n_frames && frames[first]->kind == FRAME_KERNEL &&
	       strcmp(frames[first]->name, "__schedule") != 0)
		first++;
	if (first == n_frames || frames[first]->kind != FRAME_KERNEL)
		return;
	while (first < n_frames && is_scheduler(frames[first]))
		first++;
	struct stack *shorter = stack_new(frames + first, n_frames - first);
	if (shorter)
		stack_unref(TAKE(*stack, shorter));
}

static bool has_unknown_frame(const struct stack *stack)
{
	const struct function *unknown = function_marker(MARKER_UNKNOWN);
	for (uint32_t i = 0; i < stack->n_frames; i++)
		if (stack->frames[i] == unknown)
			return true;
	return false;
}

void batch_observe(struct batch *batch, struct observation seen, const struct unwind_input *input)
{
	struct profile_counters *counters = &batch->counters;
	if (ARRAY_RESERVE(batch->observations, batch->observations_capacity,
			  batch->n_observations + 1) < 0) {
		counters->n_lost[LOSS_BACKLOG]++;
		return;
	}
	enum unwind_stop stop = UNWIND_COMPLETE;
	if (input)
		seen.stack = unwinder_unwind(batch->unwinder, input, &stop);
	if (seen.stack) {
		if (seen.activity == ACTIVITY_BLOCKED)
			drop_scheduler_frames(&seen.stack);
		seen.type = input->reading.mode;
		counters->n_samples++;
		counters->n_stops[stop]++;
		counters->n_unreadable_modes += seen.type == SAMPLE_TYPE_ERROR;
		counters->n_with_unknown_frames += has_unknown_frame(seen.stack);
		if (seen.activity == ACTIVITY_RUNNING)
			counters->cpu_ns[seen.type] += seen.period_ns;
	} else if (input) {
		counters->n_lost[LOSS_BACKLOG]++;
		seen.activity = ACTIVITY_LOST;
	}
	if (seen.activity == ACTIVITY_LOST)
		seen.type = SAMPLE_TYPE_EXTERNAL;
	batch->observations[batch->n_observations++] = seen;
}

static const struct record *next_record(const struct buffer *records, size_t *at, size_t *size)
{
	if (*at >= records->size)
		return NULL;
	const uint64_t *prefix = (const uint64_t *)(records->bytes + *at);
	*size = *prefix;
	*at += sizeof(*prefix) + *size;
	return (const struct record *)(prefix + 1);
}

static struct observation observation_of(const struct record *record)
{
	static const enum activity activities[] = {
		[RECORD_RUNNING] = ACTIVITY_RUNNING,
		[RECORD_WAIT] = ACTIVITY_BLOCKED,
		[RECORD_LOST] = ACTIVITY_LOST,
		[RECORD_THREAD_EXIT] = ACTIVITY_ENDED,
	};
	return (struct observation){
		.tid = record->tid,
		.activity = activities[record->kind],
		.period_ns = record->period_ns,
		.from_ns = record->from_ns,
		.to_ns = record->to_ns,
		.runnable_ns = record->runnable_ns,
	};
}

size_t batch_give_up_records(struct buffer *records, struct timeline *timeline)
{
	size_t n_stacks = 0, at = 0, size;
	for (const struct record *record; (record = next_record(records, &at, &size));) {
		struct observation seen = observation_of(record);
		seen.type = SAMPLE_TYPE_EXTERNAL;
		if (seen.activity != ACTIVITY_ENDED)
			seen.activity = ACTIVITY_LOST;
		timeline_add(timeline, &seen);
		n_stacks += size > sizeof(*record);
	}
	buffer_deinit(records);
	return n_stacks;
}

static void observe_record(struct batch *batch, const struct record *record, size_t size)
{
	struct observation seen = observation_of(record);
	if (size == sizeof(*record)) {
		batch_observe(batch, seen, NULL);
		return;
	}
	const struct stack_record *taken = (const struct stack_record *)record;
	const struct stack_extent *extent = &taken->extent;
	const uint8_t *bytes = (const uint8_t *)(taken + 1);
	const uint8_t *next = (const uint8_t *)record + size;
	struct unwind_input input = {
		.time_ns = taken->time_ns,
		.tid = record->tid,
		.registers = &taken->registers,
		.reading = taken->reading,
		.windows = { { extent->address[0], extent->size[0], bytes },
			     { extent->address[1], extent->size[1], bytes + extent->size[0] } },
		.kernel_frames = (const uint64_t *)taken->kernel_frames,
		.n_kernel_frames = taken->n_kernel_frames,
		.next_bytes = next,
		.next_size = batch->records.bytes + batch->records.size - next,
	};
	batch_observe(batch, seen, &input);
}

bool batch_has_work(const struct batch *batch)
{
	return batch->records.size > 0 || batch->n_long_waits > 0 || batch->enrol ||
	       batch->warm_up || !STAILQ_EMPTY(&batch->namings);
}

void batch_run(struct batch *batch)
{
	uint64_t started_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	if (batch->enrol) {
		_cleanup_(buffer_deinit) struct buffer nothing = { 0 };
		batch->enrol_result = capture_visit_threads(batch->capture, THREADS_ENROL,
							    batch->pid, 0, &nothing);
	}
	unwinder_refresh(batch->unwinder);
	size_t at = 0, size;
	for (const struct record *record; (record = next_record(&batch->records, &at, &size));)
		observe_record(batch, record, size);
	batch_snapshot_long_waits(batch);
	/* Skipping ticks would not make the rest cheaper, so the governor does not hear of it. */
	batch->cost_ns = clock_read(CLOCK_THREAD_CPUTIME_ID) - started_ns;

	if (batch->warm_up)
		batch_warm_up(batch);
	struct naming *naming;
	STAILQ_FOREACH(naming, &batch->namings, link)
		for (size_t i = 0; i < naming->count; i++)
			naming->functions[i] = unwinder_name(batch->unwinder, naming->addresses[i]);
	batch->saw_freeable_code = unwinder_saw_freeable_code(batch->unwinder);
	batch->static_tls_bytes = unwinder_static_tls_bytes(batch->unwinder);
}

void batch_clear(struct batch *batch)
{
	for (size_t i = 0; i < batch->n_observations; i++)
		stack_unref(batch->observations[i].stack);
	if (batch->records.capacity > MAX(KEPT_RECORD_BYTES, 4 * batch->records.size))
		buffer_deinit(&batch->records);
	buffer_clear(&batch->records);
	batch->n_observations = batch->n_long_waits = batch->n_threads = batch->cost_ns = 0;
	batch->counters = (struct profile_counters){ 0 };
	batch->enrol = batch->warm_up = false;
}

void batch_deinit(struct batch *batch)
{
	batch_clear(batch);
	buffer_deinit(&batch->records);
	free(batch->long_waits);
	free(batch->observations);
}
