#include "daemon/requests/finder.h"

#include "base/clock.h"
#include "daemon/requests/sockets.h"

#define CHUNK_BYTES (64 << 10)
/* Threads take memory before they fill it, so this much of what was scanned is scanned again. */
#define RESCANNED_BYTES (128 << 10)
#define MAX_TIMER_QUEUES 1024
#define MAX_TIMERS 256 /* of one list, which has the newest first */

/* A way may take a part of one core, in bursts, and at most a slice at a time. */
static const struct allowance {
	unsigned parts;
	uint64_t burst_ns, slice_ns;
} allowances[N_WAYS] = {
	[WAY_AWAITED] = { 500, 20 * NS_PER_MS, 2 * NS_PER_MS },
	[WAY_YOUNG] = { 1000, 30 * NS_PER_MS, 5 * NS_PER_MS },
	[WAY_WHOLE] = { 1500, 200 * NS_PER_MS, 20 * NS_PER_MS },
	[WAY_LISTING] = { 20, 2 * NS_PER_SECOND, 600 * NS_PER_MS },
};

struct search {
	struct finder *finder;
	struct chains *chains;
	struct heap *heap;
	uint64_t deadline_ns; /* in the thread's CPU time */
	uint64_t earliest_ns; /* the time of day before which that cannot have come */
	uint64_t *words;      /* has room for a chunk */
};

void finder_deinit(struct finder *finder)
{
	while (finder->n_jobs > 0)
		finder_remove_job(finder, 0);
	map_deinit(&finder->tops);
	map_deinit(&finder->scanned);
}

void finder_remember(struct finder *finder, uint64_t key, uint64_t top)
{
	if (finder->tops.count >= FINDER_MAX_TOPS)
		map_deinit(&finder->tops);
	map_put(&finder->tops, key, top);
}

void finder_add_job(struct finder *finder, uint64_t top)
{
	for (size_t i = 0; i < finder->n_jobs; i++)
		if (finder->jobs[i].top == top)
			return;
	if (finder->n_jobs < FINDER_MAX_JOBS)
		finder->jobs[finder->n_jobs++] = (struct async_job){ .top = top };
}

void finder_remove_job(struct finder *finder, size_t index)
{
	stack_unref(finder->jobs[index].stack);
	finder->jobs[index] = finder->jobs[--finder->n_jobs];
}

static bool has_time(const struct search *search)
{
	return clock_now() < search->earliest_ns ||
	       clock_read(CLOCK_THREAD_CPUTIME_ID) < search->deadline_ns;
}

static bool climb_from(void *userdata, uint64_t object)
{
	struct search *search = userdata;
	struct chain_top top = chain_climb(search->chains, search->heap, object);
	if (top.request)
		finder_remember(search->finder, top.request, top.task);
	else if (top.has_own_code)
		finder_add_job(search->finder, top.task);
	heap_forgive(search->heap);
	return has_time(search);
}

static bool visit_timers(struct search *search, uint64_t timer)
{
	struct heap *heap = search->heap;
	for (unsigned i = 0; timer && i < MAX_TIMERS; i++) {
		uint64_t state = heap_follow(heap, timer, "_state");
		timer = heap_follow(heap, timer, "_next");
		if (!climb_from(search, state))
			return false;
	}
	return true;
}

static void search_awaited(struct search *search)
{
	struct heap *heap = search->heap;
	heap_begin(heap);
	uint64_t type = heap_find_type(heap, 0, "System.Threading", "TimerQueue");
	struct heap_list queues =
		heap_array(heap, heap_static(heap, type, "<Instances>k__BackingField"));
	for (uint32_t i = 0; i < MIN(queues.count, MAX_TIMER_QUEUES); i++) {
		uint64_t queue = heap_item(heap, queues, i);
		uint64_t later = heap_follow(heap, queue, "_longTimers");
		if (!visit_timers(search, heap_follow(heap, queue, "_shortTimers")) ||
		    !visit_timers(search, later))
			break;
	}
	if (search->finder->sockets_module)
		sockets_visit(heap, search->finder->sockets_module, &search->finder->socket_cursor,
			      climb_from, search);
}

/* Most boxes are the framework's, and lie in the middle of a chain. */
static bool is_worth_a_climb(const struct task_type *type)
{
	return type && type->kind != TASK_OTHER &&
	       (!type->frame || type->request_offset || frame_is_own(type->frame));
}

/* Scans the objects that start from `start` on, and returns where the next chunk starts. */
static uint64_t scan_chunk(struct search *search, uint64_t start, uint64_t region_end)
{
	struct heap *heap = search->heap;
	const size_t offset = heap->probe->offsets[FIELD_TASK_FLAGS];
	size_t size = MIN(region_end - start, CHUNK_BYTES);
	if (size < offset + sizeof(uint64_t) ||
	    memory_read(heap->context->memory, start, search->words, size) < 0)
		return start + size;
	const uint32_t *flags = (const uint32_t *)search->words + offset / sizeof(*flags);
	size_t count = (size - offset) / sizeof(uint64_t);
	heap_begin(heap);
	for (size_t i = 0; i < count; i++) {
		if (!is_pending_promise(flags[2 * i]))
			continue;
		const struct task_type *type = task_types_find(&search->chains->types, heap,
							       search->words[i] & OBJECT_TYPE_MASK);
		if (!(is_worth_a_climb(type) ? climb_from(search, start + i * sizeof(uint64_t))
					     : type || has_time(search)))
			return start + (i + 1) * sizeof(uint64_t);
	}
	return start + count * sizeof(uint64_t);
}

/* Returns how far it got. */
static uint64_t scan_region(struct search *search, uint64_t start, const struct region *region)
{
	start = MAX(start, region->start);
	while (start < region->end && has_time(search))
		start = scan_chunk(search, start, region->end);
	return start;
}

/* Generation 1 comes first, as it holds little but survivors, and then the newest regions. */
static void search_young(struct search *search, const struct regions *regions)
{
	struct finder *finder = search->finder;
	if (TAKE(finder->epoch, search->heap->epoch) != search->heap->epoch)
		map_clear(&finder->scanned);
	for (enum generation generation = GENERATION_OLD; generation-- > GENERATION_YOUNG;)
		for (size_t i = regions->count; i-- > 0;) {
			const struct region *region = &regions->items[i];
			uint64_t scanned = map_get(&finder->scanned, region->start);
			bool is_filling =
				generation == GENERATION_YOUNG &&
				(i + 1 == regions->count || region[1].generation != generation);
			if (region->generation != generation ||
			    (scanned >= region->end && !is_filling))
				continue;
			scanned -= is_filling ? MIN(scanned, RESCANNED_BYTES) : 0;
			map_put(&finder->scanned, region->start,
				scan_region(search, scanned, region));
		}
}

static int compare_regions(const void *left, const void *right)
{
	const struct region *a = left, *b = right;
	return (a->start > b->start) - (a->start < b->start);
}

/* No task is large or pinned. */
static void search_whole(struct search *search, struct regions *regions)
{
	struct finder *finder = search->finder;
	qsort(regions->items, regions->count, sizeof(*regions->items), compare_regions);
	for (size_t i = 0; i < regions->count; i++) {
		const struct region *region = &regions->items[i];
		if (region->generation >= GENERATION_LARGE || region->end <= finder->cursor)
			continue;
		finder->cursor = scan_region(search, finder->cursor, region);
		if (finder->cursor < region->end)
			return;
	}
	finder->cursor = 0;
}

static void search_heap(struct search *search, enum finder_way way)
{
	_cleanup_(regions_deinit) struct regions regions = { 0 };
	_cleanup_free_ uint64_t *words = search->words = malloc(CHUNK_BYTES);
	const struct collector *collector = search->heap->collector;
	if (!words || !collector->memory || collector_list_regions(collector, &regions) < 0 ||
	    regions.count == 0)
		return;
	if (way == WAY_YOUNG)
		return search_young(search, &regions);
	if (way == WAY_LISTING)
		search->finder->cursor = 0;
	search_whole(search, &regions);
}

bool finder_search(struct finder *finder, struct chains *chains, struct heap *heap,
		   enum finder_way way)
{
	const struct allowance *allowance = &allowances[way];
	uint64_t now = clock_now(), started_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	uint64_t *repaid_ns = &finder->repaid_ns[way];
	*repaid_ns = MAX(*repaid_ns, now);
	if ((*repaid_ns - now) / allowance->parts > allowance->burst_ns)
		return false;
	struct search search = { finder, chains, heap,
				 .deadline_ns = started_ns + allowance->slice_ns,
				 .earliest_ns = now + allowance->slice_ns };
	if (way == WAY_AWAITED || way == WAY_LISTING)
		search_awaited(&search);
	if (way != WAY_AWAITED)
		search_heap(&search, way);
	uint64_t cost_ns = clock_read(CLOCK_THREAD_CPUTIME_ID) - started_ns;
	*repaid_ns += cost_ns * allowance->parts;
	finder->cost_ns += cost_ns;
	return true;
}
