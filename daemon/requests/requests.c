#include "daemon/requests/requests.h"

#include "daemon/requests/callers.h"
#include "daemon/unwind/work_markers.h"

#define BOUNDS_PAUSE_NS (10 * NS_PER_SECOND)
/* The collector has reserved far more than it uses, and grows upwards. */
#define HEAP_ROOM_BYTES (UINT64_C(16) << 30)
/* A session's cycles come more often than looks need to. */
#define MIN_LOOK_GAP_NS (70 * NS_PER_MS)
#define LOOK_PAUSE_FACTOR 40 /* looks take at most one part in so many of a core */
#define MAX_LOOK_CPU_NS (50 * NS_PER_MS)
#define MAX_LISTING_CPU_NS (1200 * NS_PER_MS)
#define PAUSE_POLL_NS NS_PER_MS
#define MAX_LOOK_POLLS 10
#define MAX_LISTING_POLLS 500
#define REST_NS NS_PER_SECOND
#define LARGE_TABLE_CONNECTIONS 512
/* For the recorder alone. This and a cycle must stay below MAX_WAITING_GAP_NS in traffic.c. */
#define LARGE_TABLE_LOOK_GAP_NS (300 * NS_PER_MS)
/* An idle server wakes a few threads every ten seconds, which must not end its rests. */
#define BUSY_NS_PER_SAMPLE NS_PER_SECOND
#define TOLERATED_BUSY_NS (5 * NS_PER_SECOND)
#define MAX_BUSY_NS (TOLERATED_BUSY_NS + REQUESTS_LINGER_NS)
#define WORKER_THREAD ".NET TP Worker"
#define SOCKETS_THREAD ".NET Sockets"

struct requests *requests_new(struct runtime *runtime, const struct runtime_context *context,
			      const struct collector *collector)
{
	struct clr_access clr = coreclr_access(runtime);
	struct requests *requests = clr.objects ? calloc(1, sizeof(*requests)) : NULL;
	if (!requests)
		return NULL;
	requests->heap.clr = clr;
	requests->heap.context = context;
	requests->heap.collector = collector;
	requests->heap.probe = &requests->probe;
	return requests;
}

void requests_free(struct requests *requests)
{
	if (!requests)
		return;
	routes_deinit(&requests->routes);
	traffic_deinit(&requests->traffic);
	awaits_deinit(&requests->awaits);
	tally_deinit(&requests->tally);
	free(requests);
}

static void find_bounds(struct requests *requests)
{
	_cleanup_(regions_deinit) struct regions regions = { 0 };
	const struct collector *collector = requests->heap.collector;
	struct request_probe *probe = &requests->probe;
	uint64_t now = clock_now(), start, end;
	if (!collector->memory || now < requests->next_bounds_ns)
		return;
	probe->pause_flag = collector_pause_address(collector);
	probe->collection_count = collector_count_address(collector);
	int r = collector_list_regions(collector, &regions);
	if (r == 0 || probe->heap_bytes || r == -EOPNOTSUPP)
		requests->next_bounds_ns = now + BOUNDS_PAUSE_NS;
	regions_find_bounds(&regions, &start, &end);
	if (r < 0 || start >= end)
		return;
	/* A region that is free just now will be used again. */
	probe->heap_start =
		MIN(start - MIN(start, HEAP_ROOM_BYTES / 64), probe->heap_start ?: start);
	probe->heap_bytes = end - probe->heap_start + HEAP_ROOM_BYTES;
}

static void read_table(struct requests *requests)
{
	struct heap *heap = &requests->heap;
	uint64_t manager = libraries_find_connections(&requests->libraries, heap);
	requests->awaits.finder.sockets_module = requests->libraries.modules[LIBRARY_SOCKETS];
	requests->table = (struct connection_table){ 0 };
	requests->is_table_fresh = true;
	if (!manager)
		return;
	libraries_learn_probe(&requests->libraries, heap);
	heap_forgive(heap);
	struct connection_table table = kestrel_read_table(heap, manager);
	if (!heap_failed(heap))
		requests->table = table;
}

static void start_searching(struct requests *requests)
{
	if (task_types_learn_probe(&requests->heap))
		find_bounds(requests);
}

void requests_start_batch(struct requests *requests, const struct values *totals, bool has_pool)
{
	uint64_t n_collections = totals->at[METRIC_COLLECTIONS];
	bool may_have_moved = TAKE(requests->n_collections, n_collections) != n_collections ||
			      !values_have(totals, METRIC_COLLECTIONS);
	requests->heap.epoch += may_have_moved;
	task_types_start_batch(&requests->awaits.chains.types);
	/* BPF needs only the table's address, so the rest can wait for the next look. */
	requests->is_table_fresh = false;
	if (may_have_moved || !requests->table.buckets.count)
		read_table(requests);
	/* A program that has no async work does not pay for a search in each sample. */
	if (has_pool || requests->libraries.provider_handle)
		start_searching(requests);
}

static bool is_collecting(const struct stack *stack)
{
	for (uint32_t i = 0; i < stack->n_frames; i++)
		if (stack->frames[i] == work_marker(WORK_GARBAGE_COLLECTION))
			return true;
	return false;
}

static const struct frame *find_label(struct requests *requests, const struct request_clues *clues,
				      struct stack **stack)
{
	struct stack *with_callers = NULL;
	if (!clues->source && !clues->running_type)
		return NULL;
	bool is_confirmed = callers_confirm(&requests->awaits.chains.types, &requests->heap, clues,
					    *stack, &with_callers);
	if (clues->source == REQUEST_BY_NOTE || clues->source == REQUEST_BY_NOTED_TASK)
		is_confirmed = is_confirmed && is_collecting(*stack);
	if (with_callers)
		stack_unref(TAKE(*stack, with_callers));
	const struct route *route =
		clues->source && is_confirmed
			? routes_find_sampled(&requests->routes, &requests->heap, clues)
			: NULL;
	return route ? route->label : NULL;
}

void requests_note_thread(struct requests *requests, const char *comm, uint64_t from_ns)
{
	/* All threads that wait are sampled at the start, although they have not run. */
	if (from_ns <= requests->first_ns ||
	    (strcmp(comm, WORKER_THREAD) != 0 && strcmp(comm, SOCKETS_THREAD) != 0))
		return;
	uint64_t until_ns = MAX(requests->busy_until_ns, from_ns);
	requests->busy_until_ns =
		MAX(until_ns, MIN(until_ns + BUSY_NS_PER_SAMPLE, from_ns + MAX_BUSY_NS));
}

const struct frame *requests_inspect(struct requests *requests, const struct unwind_input *input,
				     struct stack **stack)
{
	const struct request_clues *clues = input->request;
	mentions_add_line(&requests->heap.clr.code->lines.mentions, stack);
	const struct frame *label = clues ? find_label(requests, clues, stack) : NULL;
	if (!clues || !clues->n_collections || !input->is_running || !is_collecting(*stack))
		return label;
	/* Late in a collection no reference can be followed, but its thread has not moved on. */
	uint64_t key = (uint64_t)input->tid << 32 | clues->n_collections;
	struct collecting_thread *thread = &requests->collecting[input->tid % N_COLLECTING_THREADS];
	if (TAKE(thread->key, key) != key || label)
		thread->label = label;
	return thread->label;
}

/* Nothing can be read while objects move, but neither does any request move on. */
static bool outwait_collection(struct requests *requests, struct look_order order)
{
	for (unsigned i = 0; heap_is_moving(&requests->heap); i++) {
		requests->is_table_fresh = false;
		requests->heap.epoch++;
		requests->n_collections--; /* so that the next batch starts a new epoch too */
		if (i == (order.lists_all ? MAX_LISTING_POLLS : MAX_LOOK_POLLS))
			return false;
		nanosleep(&(struct timespec){ .tv_nsec = PAUSE_POLL_NS }, NULL);
	}
	return true;
}

/*
 * A look at a large table is dear, and shows nothing new while no request moves on. A rest is not
 * cut short when one does: the look would then give that moment the weight of the whole rest.
 */
static bool can_rest(const struct requests *requests, uint64_t now_ns)
{
	return requests->traffic.n_in_flight > 0 && !requests->awaits.is_scanning &&
	       requests->busy_until_ns <= now_ns + TOLERATED_BUSY_NS;
}

static void take_look(struct requests *requests, struct look_order order)
{
	bool is_still = outwait_collection(requests, order);
	if (!is_still && !order.lists_all)
		return;
	uint64_t started_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	uint64_t searched_ns = requests->awaits.finder.cost_ns;
	if (is_still && !requests->is_table_fresh)
		read_table(requests);
	const struct look look = {
		.now_ns = clock_now(),
		.since_ns = requests->owed_since_ns,
		.lists_all = order.lists_all,
		.is_sparing =
			order.may_rest && requests->table.n_connections >= LARGE_TABLE_CONNECTIONS,
		.started_ns = started_ns,
		.max_cpu_ns = order.lists_all ? MAX_LISTING_CPU_NS : MAX_LOOK_CPU_NS,
		.heap = &requests->heap,
		.tally = &requests->tally,
	};
	requests->looked_ns = look.now_ns;
	requests->postponed_ns = 0;
	if (is_still) {
		heap_begin(&requests->heap);
		traffic_look(&requests->traffic, &look, &requests->table, &requests->routes,
			     &requests->awaits);
		awaits_finish_look(&requests->awaits, &look);
	}
	if (order.lists_all && (!is_still || !look_has_time(&look)))
		awaits_mark_incomplete(&look);

	/* The searches have allowances of their own. */
	uint64_t cost_ns = clock_read(CLOCK_THREAD_CPUTIME_ID) - started_ns -
			   (requests->awaits.finder.cost_ns - searched_ns);
	requests->is_resting = look.is_sparing && can_rest(requests, look.now_ns);
	uint64_t gap_ns = requests->is_resting ? REST_NS
			  : look.is_sparing && !requests->awaits.is_scanning
				  ? LARGE_TABLE_LOOK_GAP_NS
				  : MIN_LOOK_GAP_NS;
	if (!order.lists_all)
		requests->next_look_ns = look.now_ns + MAX(cost_ns * LOOK_PAUSE_FACTOR, gap_ns);
}

void requests_look(struct requests *requests, struct look_order order, struct values *metrics)
{
	uint64_t now = clock_now();
	if (order.lists_all)
		start_searching(requests);
	if (order.is_first) {
		traffic_deinit(&requests->traffic);
		tally_deinit(&requests->tally);
		awaits_restart(&requests->awaits);
		requests->next_look_ns = requests->busy_until_ns = requests->is_resting = 0;
		requests->first_ns = now;
		order.may_rest = false; /* no sample has shown yet whether it is busy */
	}
	if (!order.since_ns || !requests->probe.task_type)
		return;
	if (TAKE(requests->postponed_ns, now) < order.since_ns)
		requests->owed_since_ns =
			order.lists_all ? order.since_ns : MAX(order.since_ns, requests->looked_ns);
	if (requests->is_resting) {
		requests->owed_since_ns = requests->looked_ns;
		requests->next_look_ns = order.may_rest ? requests->next_look_ns : now;
	}
	if (order.lists_all || now >= requests->next_look_ns)
		take_look(requests, order);
	if (!requests->libraries.provider_handle)
		return;
	values_set(metrics, METRIC_REQUESTS,
		   (uint64_t)MIN(requests->traffic.n_started + 0.5, EVENT_VALUE_MAX));
	values_set(metrics, METRIC_REQUESTS_IN_FLIGHT,
		   (uint64_t)MIN(requests->traffic.n_in_flight + 0.5, EVENT_VALUE_MAX));
}

void requests_close_span(struct requests *requests, struct event_list *events)
{
	tally_close(&requests->tally, requests->looked_ns, events);
}
