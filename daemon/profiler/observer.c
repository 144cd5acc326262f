#include "daemon/profiler/observer.h"

#include "base/array.h"

void observer_clear(struct observer *observer)
{
	for (size_t i = 0; i < observer->n_observations; i++)
		stack_unref(observer->observations[i].stack);
	observer->n_observations = 0;
	memset(observer->recent_stacks, 0, sizeof(observer->recent_stacks));
	observer->counters = (struct sample_counters){ 0 };
}

void observer_deinit(struct observer *observer)
{
	observer_clear(observer);
	free(TAKE_PTR(observer->observations));
	observer->capacity = 0;
}

void observer_take(struct observer *observer, struct observer *other)
{
	size_t count = other->n_observations;
	sample_counters_add(&observer->counters, &other->counters);
	if (ARRAY_RESERVE(observer->observations, observer->capacity,
			  observer->n_observations + count) < 0)
		observer->counters.n_lost[LOSS_BACKLOG] += count;
	else
		for (size_t i = 0; i < count; i++) {
			observer->observations[observer->n_observations++] = other->observations[i];
			other->observations[i].stack = NULL;
		}
	observer_clear(other);
}

static struct stack *unwind(struct observer *observer, const struct unwind_input *input,
			    enum unwind_stop *stop)
{
	/* Lanes share the flag, and would fight over its cache line if each stack wrote to it. */
	atomic_bool *has_advanced = &(observer->main ?: observer)->has_advanced;
	if (!atomic_load_explicit(has_advanced, memory_order_relaxed))
		atomic_store_explicit(has_advanced, true, memory_order_relaxed);
	return observer->walker ? walker_unwind(observer->walker, input, stop)
				: unwinder_unwind(observer->unwinder, input, stop);
}

/* Lanes take turns with the inspector, and with the names of threads. */
static struct inspector *take_inspector(struct observer *observer)
{
	if (!observer->walker)
		return &observer->inspector;
	walker_lock(observer->walker);
	return &observer->main->inspector;
}

static void return_inspector(struct observer *observer)
{
	if (observer->walker)
		walker_unlock(observer->walker);
}

static bool has_unknown_frame(const struct stack *stack)
{
	const struct frame *unknown = frame_marker(MARKER_UNKNOWN);
	for (uint32_t i = 0; i < stack->n_frames; i++)
		if (stack->frames[i] == unknown)
			return true;
	return false;
}

/* Many samples have equal stacks. If they share one, it stays in the CPU's cache until it is
 * encoded. */
static void share_stack(struct observer *observer, struct stack **stack)
{
	struct stack *own = *stack,
		     **recent = &observer->recent_stacks[own->hash % N_RECENT_STACKS];
	if (*recent && (*recent)->hash == own->hash && (*recent)->n_frames == own->n_frames &&
	    !memcmp((*recent)->frames, own->frames, own->n_frames * sizeof(const struct frame *)))
		stack_unref(TAKE(*stack, stack_ref(*recent)));
	else
		*recent = own;
}

void observer_add(struct observer *observer, struct observation observation,
		  const struct unwind_input *input, const struct open_wait *long_wait)
{
	struct sample_counters *counters = &observer->counters;
	if (ARRAY_RESERVE(observer->observations, observer->capacity,
			  observer->n_observations + 1) < 0) {
		counters->n_lost[LOSS_BACKLOG]++;
		return;
	}
	enum unwind_stop stop = UNWIND_COMPLETE;
	if (input)
		observation.stack = unwind(observer, input, &stop);
	if (observation.stack) {
		observation.type = input->reading.type;
		counters->n_samples++;
		counters->n_stops[stop]++;
		counters->n_unreadable_types += observation.type == SAMPLE_TYPE_ERROR;
		counters->n_with_unknown_frames += has_unknown_frame(observation.stack);
		if (observation.activity == ACTIVITY_RUNNING)
			counters->cpu_ns[observation.type] += observation.period_ns;
		struct inspector *inspector = take_inspector(observer);
		observation.thread_name =
			unwinder_name_thread(observer->unwinder, observation.tid, input);
		const struct inspected sample = { input, observation.tid, observation.thread_name,
						  observation.from_ns, long_wait };
		inspector_add_sample(inspector, &sample, &observation.stack);
		return_inspector(observer);
		share_stack(observer, &observation.stack);
	} else if (input) {
		counters->n_lost[LOSS_BACKLOG]++;
		observation.activity = ACTIVITY_LOST;
	}
	if (observation.activity == ACTIVITY_LOST)
		observation.type = SAMPLE_TYPE_EXTERNAL;
	observer->observations[observer->n_observations++] = observation;
}

struct observation observation_of_record(const struct record *record)
{
	static const enum activity activities[] = {
		[RECORD_RUNNING] = ACTIVITY_RUNNING, [RECORD_WAIT] = ACTIVITY_BLOCKED,
		[RECORD_LOST] = ACTIVITY_LOST,	     [RECORD_THREAD_EXIT] = ACTIVITY_ENDED,
		[RECORD_WOKEN] = ACTIVITY_BLOCKED,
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

static void add_event(struct observer *observer, const struct stack_record *record,
		      const struct unwind_input *input)
{
	_cleanup_(stack_unrefp) struct stack *stack =
		unwind(observer, input, &(enum unwind_stop){ 0 });
	if (!stack)
		return;
	struct inspector *inspector = take_inspector(observer);
	const struct inspected sample = {
		.input = input,
		.tid = input->tid,
		.thread_name = unwinder_name_thread(observer->unwinder, input->tid, input),
	};
	inspector_add_record(inspector, record, &sample, stack);
	return_inspector(observer);
}

void observer_add_record(struct observer *observer, struct stack_copies *copies,
			 const struct record *record, size_t size, const void *next,
			 const uint8_t *records_end)
{
	if (size == sizeof(*record)) {
		observer_add(observer, observation_of_record(record), NULL, NULL);
		return;
	}
	const struct stack_record *captured = (const struct stack_record *)record;
	const struct stack_extent *extent = &captured->extent;
	const uint8_t *bytes = stack_copies_restore(copies, captured);
	if (!bytes) {
		struct observation lost = observation_of_record(record);
		lost.activity = ACTIVITY_LOST;
		observer->counters.n_lost[LOSS_BACKLOG]++;
		return observer_add(observer, lost, NULL, NULL);
	}
	struct unwind_input input = {
		.time_ns = captured->time_ns,
		.tid = record->tid,
		.comm = captured->comm,
		.is_running = record->kind == RECORD_RUNNING,
		.registers = &captured->registers,
		.reading = captured->reading,
		.clues = captured->clues,
		.request = &captured->request,
		.windows = { { extent->address[0], extent->size[0], bytes },
			     { extent->address[1], extent->size[1], bytes + extent->size[0] } },
		.kernel_frames = (const uint64_t *)captured->kernel_frames,
		.n_kernel_frames = captured->n_kernel_frames,
		.next_bytes = next,
		.next_size = records_end - (const uint8_t *)next,
	};
	if (RECORD_IS_EVENT(record->kind))
		return add_event(observer, captured, &input);
	struct observation observation = observation_of_record(record);
	observation.account = captured->account;
	observer_add(observer, observation, &input, NULL);
}
