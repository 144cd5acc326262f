#include "daemon/causes/inspector.h"

#include "daemon/unwind/work_markers.h"

#define MAX_SEARCHES 6
#define FIRST_SEARCH_PAUSE_NS (250 * NS_PER_MS)
/* Under its marker, the allocator's slow path is this deep before it has found any memory. */
#define SLOW_PATH_MIN_FRAMES 3
#define RESIDENT_PAUSE_NS (150 * NS_PER_MS)
#define POOL_THREAD_PREFIX ".NET TP "

_Static_assert(SITE_AMOUNT_PER_THROW == WEIGHT_PER_THROW, "BPF and the daemon must agree");

void inspector_init(struct inspector *inspector, const struct unwinder *unwinder,
		    struct target_table *targets, uint32_t target_id)
{
	const struct runtime_set *runtimes = unwinder_runtimes(unwinder);
	struct runtime *runtime = runtimes->first_attached;
	const struct runtime_context *context = &runtimes->context;
	*inspector = (struct inspector){
		.context = context,
		.runtime = runtime,
		.types = { .runtime = runtime, .context = context },
		.locks = { .runtime = runtime,
			   .context = context,
			   .targets = targets,
			   .target_id = target_id },
		.requests = requests_new(runtime, context, &inspector->collector),
	};
}

void inspector_deinit(struct inspector *inspector)
{
	collector_deinit(&inspector->collector);
	type_cache_deinit(&inspector->types);
	lock_table_deinit(&inspector->locks);
	crash_deinit(&inspector->crash);
	requests_free(inspector->requests);
	event_list_deinit(&inspector->events);
}

static void add_site(struct inspector *inspector, uint64_t base, struct site site)
{
	if (!site.address)
		return;
	site.address += base;
	inspector->sites[inspector->n_sites++] = site;
}

static void find_sites(struct inspector *inspector)
{
	const struct collector *collector = &inspector->collector;
	const struct runtime *runtime = inspector->runtime;
	for (size_t i = 0; i < MAX_TICK_SITES; i++) {
		const struct tick_site *tick = &collector_landmarks(collector)->tick_sites[i];
		add_site(inspector, collector->base,
			 (struct site){ tick->address, RECORD_SMALL_ALLOCATION,
					tick->amount_register, tick->context_register });
	}
	if (inspector->n_sites > 0)
		add_site(inspector, collector->base,
			 (struct site){ collector_landmarks(collector)->publish_object,
					.kind = RECORD_LARGE_ALLOCATION });
	/* The server's collector has threads of its own, which work for no request. */
	if (inspector->n_sites > 0 && inspector->requests && !collector->is_server)
		add_site(inspector, collector->base,
			 (struct site){ collector_landmarks(collector)->collect,
					.kind = SITE_COLLECTION });

	/* The collector may be in a file of its own. The middle of the runtime's is code. */
	struct landmarks own;
	uint64_t base, middle = runtime->module_start / 2 + runtime->module_end / 2;
	if (!native_view_find_landmarks(inspector->context->natives, middle, &own, &base))
		return;
	inspector->throws_address = own.throws ? base + own.throws : 0;
	add_site(inspector, base, (struct site){ own.throw_site, .kind = RECORD_THROW });
}

/* A search can fail for the moment, as when the daemon is short of reader processes. */
static void find_collector(struct inspector *inspector)
{
	uint64_t now = clock_now();
	if (inspector->collector.memory || inspector->n_searches == MAX_SEARCHES ||
	    now < inspector->next_search_ns)
		return;
	inspector->next_search_ns = now + (FIRST_SEARCH_PAUSE_NS << 2 * inspector->n_searches++);
	if (collector_find(&inspector->collector, inspector->context, inspector->runtime) == 0)
		find_sites(inspector);
}

void inspector_read_totals(struct inspector *inspector, struct values *values)
{
	if (!inspector->runtime)
		return;
	type_cache_start_batch(&inspector->types);
	find_collector(inspector);
	if (inspector->collector.memory &&
	    collector_read_totals(&inspector->collector, values) == 0 &&
	    TAKE(inspector->n_collections, values->at[METRIC_COLLECTIONS]) !=
		    values->at[METRIC_COLLECTIONS]) {
		lock_table_follow_moves(&inspector->locks);
		/* The count goes up when a collection starts, and objects move until it ends. */
		inspector->n_collections -=
			inspector->locks.count > 0 && collector_is_paused(&inspector->collector);
	}

	/* This level cannot wait for the span's end, as an OOM kill may come first. */
	uint64_t now = clock_now();
	if (now >= inspector->next_resident_ns) {
		uint64_t resident_bytes = process_resident_bytes(inspector->context->process);
		inspector->next_resident_ns = now + RESIDENT_PAUSE_NS;
		if (resident_bytes)
			values_set(values, METRIC_RESIDENT_BYTES, resident_bytes);
	}

	uint32_t n_throws;
	if (inspector->throws_address &&
	    memory_read_u32(inspector->context->memory, inspector->throws_address, &n_throws) ==
		    0) {
		inspector->n_throws += (uint32_t)(n_throws - inspector->n_throws);
		values_set(values, METRIC_THROWS, inspector->n_throws);
	}
	if (inspector->requests)
		requests_start_batch(inspector->requests, values, inspector->has_pool);
}

void inspector_look(struct inspector *inspector, struct look_order order, struct values *values)
{
	if (inspector->requests)
		requests_look(inspector->requests, order, values);
}

void inspector_read_levels(struct inspector *inspector, struct values *values)
{
	struct runtime *runtime = inspector->runtime;
	if (!runtime)
		return;
	if (inspector->requests)
		requests_close_span(inspector->requests, &inspector->events);
	if (inspector->has_pool && runtime->kind->read_pool)
		runtime->kind->read_pool(runtime, values);
	if (values_have(values, METRIC_COLLECTIONS))
		heap_watch_update(&inspector->heap, &inspector->collector, &inspector->types,
				  values, &inspector->events);
	inspector->locks.heap_start = inspector->heap.start;
	inspector->locks.heap_end = inspector->heap.end;
}

/* The innermost frame that is not the runtime's own work. */
static uint32_t find_place(const struct stack *stack)
{
	for (uint32_t i = 0; i < stack->n_frames; i++) {
		const struct function *function = stack->frames[i]->function;
		if (function->kind == FRAME_MANAGED &&
		    strcmp(function->scope, "System.Runtime.EH") != 0)
			return i;
	}
	return 0;
}

/* Replaces `*stack` by one with the labels, the endpoint and the async callers, if it has any. */
static void add_labels(struct inspector *inspector, const struct inspected *sample,
		       const struct frame **labels, size_t n_labels, struct stack **stack)
{
	const struct frame *endpoint =
		inspector->requests ? requests_inspect(inspector->requests, sample->input, stack)
				    : NULL;
	if (endpoint)
		labels[n_labels++] = endpoint;
	struct stack *labelled = n_labels
					 ? stack_new_with_leaves(labels, n_labels, (*stack)->frames,
								 (*stack)->n_frames)
					 : NULL;
	if (labelled)
		stack_unref(TAKE(*stack, labelled));
}

static void add_sampled(struct inspector *inspector, enum event_kind kind,
			const struct inspected *sample, const struct stack *stack, uint64_t weight)
{
	const struct thread_clues *clues = &sample->input->clues;
	const struct frame *type =
		type_cache_frame(&inspector->types,
				 kind == EVENT_THROW ? clues->thrown_type : clues->allocated_type);
	uint32_t place = find_place(stack);
	_cleanup_(stack_unrefp) struct stack *typed =
		stack_new_with_leaves(&type, 1, stack->frames + place, stack->n_frames - place);
	uint64_t time_ns = sample->input->time_ns;
	struct event event = { kind,	      time_ns, time_ns, sample->tid, sample->thread_name,
			       .stack = typed };
	if (!typed)
		return;
	values_set(&event.values, SAMPLED_WEIGHT, weight ?: 1);
	if (!weight)
		values_set(&event.values, SAMPLED_BY_TICK, true);
	else if (kind == EVENT_THROW)
		crash_note_throw(&inspector->crash, &event);
	add_labels(inspector, sample, (const struct frame *[1]){ 0 }, 0, &typed);
	event.stack = typed;
	event_list_add(&inspector->events, &event);
}

/* The work that the thread does for its innermost call, and how many frames deep it is in that. */
static enum runtime_work find_work(const struct stack *stack, uint32_t *depth)
{
	uint32_t place = find_place(stack);
	for (*depth = 0; *depth < place; ++*depth)
		for (enum runtime_work work = WORK_NONE + 1; work < N_RUNTIME_WORK; work++)
			if (stack->frames[*depth] == work_marker(work))
				return work;
	return WORK_NONE;
}

static void stand_in_for_breakpoints(struct inspector *inspector, const struct inspected *sample,
				     const struct stack *stack)
{
	const bool *lacks = inspector->lacks_breakpoint;
	uint32_t depth;
	if (!lacks[BREAKPOINT_FOR_ALLOCATIONS] && !lacks[BREAKPOINT_FOR_THROWS])
		return;
	enum runtime_work work = find_work(stack, &depth);
	if (lacks[BREAKPOINT_FOR_ALLOCATIONS] && work == WORK_ALLOCATION &&
	    depth >= SLOW_PATH_MIN_FRAMES)
		add_sampled(inspector, EVENT_SMALL_ALLOCATION, sample, stack, 0);
	if (lacks[BREAKPOINT_FOR_THROWS] && work == WORK_EXCEPTION_DISPATCH &&
	    sample->input->clues.thrown_type)
		add_sampled(inspector, EVENT_THROW, sample, stack, 0);
}

void inspector_add_sample(struct inspector *inspector, const struct inspected *sample,
			  struct stack **stack)
{
	const struct unwind_input *input = sample->input;
	if (!inspector->runtime)
		return;
	inspector->has_pool |=
		!strncmp(input->comm, POOL_THREAD_PREFIX, strlen(POOL_THREAD_PREFIX));
	if (inspector->requests)
		requests_note_thread(inspector->requests, input->comm, sample->from_ns);
	if (input->is_running)
		stand_in_for_breakpoints(inspector, sample, *stack);
	/* If this exception ends the process, its type can no longer be read by then. */
	if (input->clues.thrown_type)
		type_cache_frame(&inspector->types, input->clues.thrown_type);

	const struct frame *labels[MAX_LABELS];
	size_t n_labels = lock_table_label(&inspector->locks, input, *stack, sample->from_ns,
					   sample->long_wait, labels);
	add_labels(inspector, sample, labels, n_labels, stack);
}

void inspector_add_record(struct inspector *inspector, const struct stack_record *record,
			  const struct inspected *sample, struct stack *stack)
{
	static const enum event_kind kinds[] = {
		[RECORD_SMALL_ALLOCATION] = EVENT_SMALL_ALLOCATION,
		[RECORD_LARGE_ALLOCATION] = EVENT_LARGE_ALLOCATION,
		[RECORD_THROW] = EVENT_THROW,
	};
	if (!inspector->runtime)
		return;
	if (record->record.kind != RECORD_CRASH)
		return add_sampled(inspector, kinds[record->record.kind], sample, stack,
				   MAX(record->detail, 1));
	uint64_t type = record->clues.thrown_type;
	const struct event signal = { .until_ns = record->time_ns,
				      .tid = sample->tid,
				      .thread_name = sample->thread_name,
				      .stack = stack };
	crash_note_signal(&inspector->crash, &signal, record->detail,
			  type ? type_cache_frame(&inspector->types, type) : NULL);
	if (inspector->crash.signal.until_ns == record->time_ns)
		add_labels(inspector, sample, (const struct frame *[1]){ 0 }, 0,
			   &inspector->crash.signal.stack);
}

void inspector_add_exit(struct inspector *inspector, const struct exit_note *note)
{
	struct event exit = crash_describe_exit(&inspector->crash, note);
	event_list_add(&inspector->events, &exit);
}
