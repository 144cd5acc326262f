#include "daemon/runtime/gc/collector.h"

#include "base/array.h"
#include "base/clock.h"
#include "daemon/runtime/variables.h"

#define DESCRIPTION_MAJOR 2
#define GENERATION_MIN_BYTES 128
#define GENERATION_MAX_BYTES 1024
#define GENERATION_FIRST_REGION 56
#define REGION_IS_FROZEN 1
#define MAX_ADDRESS (UINT64_C(1) << 56)
#define REGION_MAX_BYTES (UINT64_C(1) << 40)
/* With NativeAOT, the program's own variables follow the collector's. */
#define SEARCH_BYTES (8 << 20)
/* A file's code lies below its variables. A NativeAOT program has much data between them. */
#define CODE_DISTANCE_BYTES (4 << 20)
#define RUNTIME_CODE_DISTANCE_BYTES (256 << 20)
#define CODE_STEP_BYTES (64 << 10)

/* The words of GcDacVars. */
enum {
	WORD_VERSION,
	WORD_GENERATION_BYTES,
	WORD_N_GENERATIONS,
	WORD_GENERATIONS = 6,
	WORD_OLDEST_GENERATION,
	WORD_YOUNG_REGION = 10,
	WORD_YOUNG_END = 15,
	WORD_HEAP_COUNT = 22,
	WORD_HEAP_LIST,
	WORD_HEAP_OFFSETS = 30,
	N_WORDS,
};

/* The entries of the list at WORD_HEAP_OFFSETS. */
enum {
	OFFSET_YOUNG_END,
	OFFSET_YOUNG_REGION,
	OFFSET_GENERATIONS = 18,
	N_OFFSETS,
};

struct stored_region {
	uint64_t end, committed, reserved, used, start, flags, next;
};

void collector_deinit(struct collector *collector)
{
	free(collector->heaps);
	*collector = (struct collector){ 0 };
}

static bool is_description(const uint64_t *words, uint64_t unused)
{
	return (words[WORD_VERSION] & ~UINT64_C(0xff00)) == DESCRIPTION_MAJOR &&
	       words[WORD_GENERATION_BYTES] >= GENERATION_MIN_BYTES &&
	       words[WORD_GENERATION_BYTES] <= GENERATION_MAX_BYTES &&
	       words[WORD_N_GENERATIONS] == N_GENERATIONS;
}

/* The collector may be a library of its own, so its file is found from one of its variables. */
static bool find_landmarks(struct collector *collector, struct native_view *natives,
			   const struct runtime *runtime, uint64_t variable)
{
	uint64_t distance =
		runtime_module_holds(runtime, variable)
			? MIN(variable - runtime->module_start, RUNTIME_CODE_DISTANCE_BYTES)
			: CODE_DISTANCE_BYTES;
	for (uint64_t below = 0; below < distance; below += CODE_STEP_BYTES)
		if (native_view_find_landmarks(natives, variable - below, &collector->landmarks,
					       &collector->base))
			return true;
	return false;
}

int collector_find(struct collector *collector, const struct runtime_context *context,
		   const struct runtime *runtime)
{
	const struct target_memory *memory = context->memory;
	uint64_t words[N_WORDS],
		address = variables_search(memory, runtime, SEARCH_BYTES, is_description, 0);
	uint32_t oldest, offsets[N_OFFSETS] = { 0 };
	if (!address || memory_read(memory, address, words, sizeof(words)) < 0 ||
	    memory_read_u32(memory, words[WORD_OLDEST_GENERATION], &oldest) < 0 ||
	    oldest != GENERATION_OLD)
		return -ENOENT;
	bool is_server = words[WORD_HEAP_COUNT];
	if (is_server &&
	    memory_read(memory, words[WORD_HEAP_OFFSETS], offsets, sizeof(offsets)) < 0)
		return -ENOENT;

	*collector = (struct collector){
		.is_server = is_server,
		.generation_bytes = words[WORD_GENERATION_BYTES],
		.heap_count = words[WORD_HEAP_COUNT],
		.heap_list = words[WORD_HEAP_LIST],
		.generations = is_server ? offsets[OFFSET_GENERATIONS] : words[WORD_GENERATIONS],
		.young_region = is_server ? offsets[OFFSET_YOUNG_REGION] : words[WORD_YOUNG_REGION],
		.young_end = is_server ? offsets[OFFSET_YOUNG_END] : words[WORD_YOUNG_END],
	};
	if (!find_landmarks(collector, context->natives, runtime, words[WORD_OLDEST_GENERATION]))
		return -EAGAIN;
	if (!collector_landmarks(collector)->pause_us)
		return -ENOENT;
	collector->memory = memory;
	return 0;
}

static int count_heaps(const struct collector *collector, uint32_t *count)
{
	*count = 1;
	int r = collector->is_server
			? memory_read_u32(collector->memory, collector->heap_count, count)
			: 0;
	return r ?: *count == 0 || *count > COLLECTOR_MAX_HEAPS ? -EBADMSG : 0;
}

static int read_heap(const struct collector *collector, struct collector_heap *heap)
{
	const struct collector_landmarks *at = collector_landmarks(collector);
	return memory_read_u64(collector->memory, heap->address + at->small_bytes,
			       &heap->small_bytes)
		       ?: memory_read_u64(collector->memory, heap->address + at->large_bytes,
					  &heap->large_bytes);
}

/* The workstation's collector has one heap, whose fields are the file's variables. */
static int add_new_heaps(struct collector *collector)
{
	const struct target_memory *memory = collector->memory;
	uint32_t count;
	int r = count_heaps(collector, &count);
	r = r ?: ARRAY_RESERVE(collector->heaps, collector->heaps_capacity, count);
	while (r == 0 && collector->n_heaps < count) {
		struct collector_heap heap = { .address = collector->base };
		uint64_t list = 0;
		if (collector->is_server)
			r = memory_read_u64(memory, collector->heap_list, &list)
				    ?: memory_read_u64(memory,
						       list + collector->n_heaps * sizeof(list),
						       &heap.address);
		r = r ?: read_heap(collector, &heap);
		if (r == 0)
			collector->heaps[collector->n_heaps++] = heap;
	}
	return r;
}

uint64_t collector_count_address(const struct collector *collector)
{
	return collector->n_heaps
		       ? collector->heaps[0].address + collector_landmarks(collector)->collections
		       : 0;
}

int collector_read_totals(struct collector *collector, struct values *totals)
{
	const struct collector_landmarks *at = collector_landmarks(collector);
	const struct target_memory *memory = collector->memory;
	int r = add_new_heaps(collector);
	for (size_t i = 0; i < collector->n_heaps && r == 0; i++) {
		struct collector_heap now = collector->heaps[i];
		if ((r = read_heap(collector, &now)) < 0)
			break;
		struct collector_heap before = TAKE(collector->heaps[i], now);
		collector->small_bytes += now.small_bytes - before.small_bytes;
		collector->large_bytes += now.large_bytes - before.large_bytes;
	}
	if (r < 0)
		return r;

	uint64_t pause_us, counts = collector_count_address(collector);
	uint32_t n_all, n_full;
	if ((r = memory_read_u64(memory, collector->base + at->pause_us, &pause_us)) < 0 ||
	    (r = memory_read_u32(memory, counts, &n_all)) < 0 ||
	    (r = memory_read_u32(memory, counts + (uint64_t)GENERATION_OLD * at->generation_stride,
				 &n_full)) < 0)
		return r;
	values_set(totals, METRIC_GC_PAUSE_NS, pause_us * NS_PER_US);
	values_set(totals, METRIC_COLLECTIONS, n_all);
	values_set(totals, METRIC_FULL_COLLECTIONS, n_full);
	/* A collection takes back the bytes that threads were given and have not used. */
	values_set(totals, METRIC_SMALL_BYTES, MAX((int64_t)collector->small_bytes, 0));
	values_set(totals, METRIC_LARGE_BYTES, MAX((int64_t)collector->large_bytes, 0));
	return 0;
}

uint64_t collector_pause_address(const struct collector *collector)
{
	return collector->base + collector_landmarks(collector)->is_paused;
}

bool collector_is_paused(const struct collector *collector)
{
	uint32_t flag;
	return memory_read_u32(collector->memory, collector_pause_address(collector), &flag) < 0 ||
	       flag;
}

static int list_heap(const struct collector *collector, uint64_t heap, struct regions *regions,
		     size_t *n_visited)
{
	const struct target_memory *memory = collector->memory;
	uint64_t young_region, young_end, firsts[N_GENERATIONS];
	int r = memory_read_u64(memory, heap + collector->young_region, &young_region);
	r = r ?: memory_read_u64(memory, heap + collector->young_end, &young_end);
	for (enum generation generation = 0; generation < N_GENERATIONS && r == 0; generation++)
		r = memory_read_u64(memory,
				    heap + collector->generations + GENERATION_FIRST_REGION +
					    generation * collector->generation_bytes,
				    &firsts[generation]);
	/* The older collector has segments instead, of which the young generations share one. */
	if (r < 0 || firsts[GENERATION_YOUNG] == firsts[GENERATION_YOUNG + 1])
		return r ?: -EOPNOTSUPP;

	for (enum generation generation = 0; generation < N_GENERATIONS; generation++) {
		struct stored_region stored;
		for (uint64_t address = firsts[generation]; address; address = stored.next) {
			if (++*n_visited > COLLECTOR_MAX_REGIONS)
				return -E2BIG;
			if ((r = memory_read(memory, address, &stored, sizeof(stored))) < 0 ||
			    (r = ARRAY_RESERVE(regions->items, regions->capacity,
					       regions->count + 1)) < 0)
				return r;
			uint64_t end = address == young_region ? young_end : stored.end;
			if (end < stored.start || end > MAX_ADDRESS ||
			    end - stored.start > REGION_MAX_BYTES)
				return -EBADMSG;
			if (end > stored.start && !(stored.flags & REGION_IS_FROZEN))
				regions->items[regions->count++] =
					(struct region){ stored.start, end, generation };
		}
	}
	return 0;
}

int collector_list_regions(const struct collector *collector, struct regions *regions)
{
	uint32_t count;
	size_t n_visited = 0;
	int r = count_heaps(collector, &count);
	regions->count = 0;
	for (size_t i = 0; i < MIN(count, collector->n_heaps) && r == 0; i++)
		r = list_heap(collector, collector->is_server ? collector->heaps[i].address : 0,
			      regions, &n_visited);
	return r;
}

void regions_find_bounds(const struct regions *regions, uint64_t *start, uint64_t *end)
{
	*start = UINT64_MAX;
	*end = 0;
	for (size_t i = 0; i < regions->count; i++) {
		*start = MIN(*start, regions->items[i].start);
		*end = MAX(*end, regions->items[i].end);
	}
}
