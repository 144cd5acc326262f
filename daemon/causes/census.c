#include "daemon/causes/census.h"

#define WORD_BYTES sizeof(uint64_t)
#define LARGE_OBJECT_BYTES 85000
#define FIRST_SCAN_WORDS 64
#define SCAN_WORDS 1024
#define MIN_TYPE_ADDRESS 0x10000
#define MAX_TYPE_ADDRESS (UINT64_C(1) << 48)

struct census {
	struct type_cache *types;
	uint64_t heap_start, heap_end, cpu_deadline_ns;
	unsigned n_reads;
	const struct frame *unknown;
	struct tally {
		const struct frame *frame;
		unsigned n_samples;
	} tallies[CENSUS_MAX_SAMPLES];
	size_t n_tallies;
};

/* An object's first two words. */
struct header {
	uint64_t type, n_items;
};

static bool read_words(struct census *census, uint64_t address, void *words, size_t size)
{
	return ++census->n_reads <= CENSUS_MAX_READS &&
	       memory_read(census->types->context->memory, address, words, size) == 0;
}

/* A new type usually costs one read, but its name can cost thousands. */
static bool may_read_type(struct census *census)
{
	if (census->n_reads < CENSUS_MAX_READS &&
	    clock_read(CLOCK_THREAD_CPUTIME_ID) > census->cpu_deadline_ns)
		census->n_reads = CENSUS_MAX_READS;
	return ++census->n_reads <= CENSUS_MAX_READS;
}

/* Returns the size of the object, or 0 if this is no header. */
static uint64_t read_header(struct census *census, struct header header, const struct frame **frame)
{
	if (header.type % WORD_BYTES || header.type < MIN_TYPE_ADDRESS ||
	    header.type >= MAX_TYPE_ADDRESS ||
	    (header.type >= census->heap_start && header.type < census->heap_end))
		return 0;
	if (!map_get(&census->types->by_address, header.type) && !may_read_type(census))
		return 0;
	const struct known_type *type = type_cache_find(census->types, header.type);
	if (!type)
		return 0;
	*frame = type->frame;
	return roundup(type->base_bytes + (uint64_t)type->item_bytes * (uint32_t)header.n_items,
		       WORD_BYTES);
}

/* Scans back to a header whose object covers the address. NULL for a gap between objects. */
static const struct frame *find_small_object(struct census *census, const struct region *region,
					     uint64_t address)
{
	uint64_t words[SCAN_WORDS + 1];
	uint64_t limit = MAX(region->start, address - MIN(address, LARGE_OBJECT_BYTES));
	size_t count = FIRST_SCAN_WORDS;
	for (uint64_t end = address + WORD_BYTES; end > limit; count = SCAN_WORDS) {
		count = MIN(count, (end - limit) / WORD_BYTES);
		uint64_t start = end - count * WORD_BYTES;
		if (count == 0)
			break;
		if (!read_words(census, start, words, (count + 1) * WORD_BYTES))
			return census->unknown;
		for (size_t i = count; i-- > 0;) {
			const struct frame *frame = NULL;
			uint64_t size = read_header(
				census, (struct header){ words[i], words[i + 1] }, &frame);
			uint64_t object_end = start + i * WORD_BYTES + size;
			if (size && object_end > address && object_end <= region->end)
				return frame;
			/* An object that ends just before a gap shows that the gap is one. */
			if (size && !frame)
				return NULL;
		}
		end = start;
	}
	return NULL;
}

/* Large objects are few, so they are walked. `*object` is at or before the address. */
static const struct frame *find_large_object(struct census *census, uint64_t *object,
					     uint64_t address)
{
	for (struct header header; read_words(census, *object, &header, sizeof(header));) {
		const struct frame *frame = NULL;
		uint64_t size = read_header(census, header, &frame);
		if (size == 0)
			break;
		if (*object + size > address)
			return frame;
		*object += size;
	}
	return census->unknown;
}

static void count(struct census *census, const struct frame *frame)
{
	size_t i = 0;
	while (i < census->n_tallies && census->tallies[i].frame != frame)
		i++;
	if (!frame || i == CENSUS_MAX_SAMPLES)
		return;
	census->n_tallies = MAX(census->n_tallies, i + 1);
	census->tallies[i].frame = frame;
	census->tallies[i].n_samples++;
}

static int compare_tallies(const void *left, const void *right)
{
	const struct tally *a = left, *b = right;
	return (a->n_samples < b->n_samples) - (a->n_samples > b->n_samples);
}

uint64_t census_size(const struct regions *regions)
{
	uint64_t size = 0;
	for (const struct region *region = regions->items; region < regions->items + regions->count;
	     region++)
		size += region->generation == GENERATION_YOUNG ? 0 : region->end - region->start;
	return size;
}

static void report(struct census *census, uint64_t size, uint64_t step, uint64_t n_full_collections,
		   struct event_list *out)
{
	uint64_t now = clock_now();
	struct event event = { EVENT_CENSUS, .from_ns = now, .until_ns = now };
	values_set(&event.values, CENSUS_BYTES, size);
	values_set(&event.values, CENSUS_SAMPLES, (size + step / 2) / step);
	values_set(&event.values, CENSUS_FULL_COLLECTIONS, n_full_collections);
	event_list_add(out, &event);

	qsort(census->tallies, census->n_tallies, sizeof(*census->tallies), compare_tallies);
	for (size_t i = 0; i < MIN(census->n_tallies, CENSUS_MAX_TYPES); i++) {
		_cleanup_(stack_unrefp) struct stack *stack =
			stack_new(&census->tallies[i].frame, 1);
		event = (struct event){ EVENT_CENSUS_TYPE, now, now, .stack = stack };
		values_set(&event.values, CENSUS_BYTES, census->tallies[i].n_samples * step);
		values_set(&event.values, CENSUS_SAMPLES, census->tallies[i].n_samples);
		event_list_add(out, &event);
	}
}

void census_take(struct type_cache *types, const struct regions *regions, uint64_t seed,
		 uint64_t n_full_collections, struct event_list *out)
{
	struct census census = { .types = types,
				 .unknown = type_cache_frame(types, 0),
				 .cpu_deadline_ns =
					 clock_read(CLOCK_THREAD_CPUTIME_ID) + CENSUS_MAX_CPU_NS };
	regions_find_bounds(regions, &census.heap_start, &census.heap_end);
	uint64_t size = census_size(regions);
	/* An odd number of words keeps the steps from falling in with objects of one size. */
	uint64_t step = (MAX(size / CENSUS_MAX_SAMPLES, CENSUS_MIN_STEP_BYTES) / WORD_BYTES | 1) *
			WORD_BYTES;
	uint64_t ahead = seed % step / WORD_BYTES * WORD_BYTES;
	for (const struct region *region = regions->items; region < regions->items + regions->count;
	     region++) {
		if (region->generation == GENERATION_YOUNG)
			continue;
		uint64_t address = region->start + ahead, object = region->start;
		for (; address < region->end; address += step)
			count(&census, region->generation >= GENERATION_LARGE
					       ? find_large_object(&census, &object, address)
					       : find_small_object(&census, region, address));
		ahead = address - region->end;
	}
	report(&census, size, step, n_full_collections, out);
}
