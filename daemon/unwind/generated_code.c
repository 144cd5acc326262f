#include "daemon/unwind/generated_code.h"

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/process/mappings.h"

#include <string.h>

/* A search reads all of /proc/PID/maps. A fruitless or slow one delays the next. */
#define SEARCH_PAUSE_NS (100 * NS_PER_MS)
#define SEARCH_PAUSE_FACTOR 20
#define SEARCHES_WITHOUT_PAUSE 32

struct generated_region {
	uint64_t start, end;
	char name[32];
};

struct search {
	struct generated_code *regions;
	uint64_t address;
	size_t count;
};

void generated_code_deinit(struct generated_code *regions)
{
	free(TAKE_PTR(regions->items));
}

static int compare_to_region(const void *key, const void *item)
{
	const struct generated_region *region = item;
	uint64_t address = *(const uint64_t *)key;
	return (address >= region->end) - (address < region->start);
}

static const char *find_known(const struct generated_code *regions, uint64_t address)
{
	if (regions->count == 0)
		return NULL;
	const struct generated_region *region = bsearch(&address, regions->items, regions->count,
							sizeof(*region), compare_to_region);
	return region ? region->name : NULL;
}

/* Shared anonymous memory is listed as /dev/zero, and a program may give a mapping a name. */
static bool holds_generated_code(const struct mapping *mapping)
{
	static const char *const prefixes[] = { "/memfd:", "/dev/zero", "[anon" };
	bool matches = !mapping->path[0];
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		matches |= strncmp(mapping->path, prefixes[i], strlen(prefixes[i])) == 0;
	return mapping->executable && matches;
}

static int add_mapping(void *userdata, const struct mapping *mapping)
{
	struct search *search = userdata;
	struct generated_code *regions = search->regions;
	struct generated_region region = { .start = mapping->start, .end = mapping->end };

	if (!holds_generated_code(mapping) || (search->count >= GENERATED_CODE_MAX_REGIONS &&
					       compare_to_region(&search->address, &region) != 0))
		return 0;
	int r = ARRAY_RESERVE(regions->items, regions->capacity, search->count + 1);
	if (r < 0)
		return r;
	snprintf(region.name, sizeof(region.name), "%s", mapping->path);
	regions->items[search->count++] = region;
	regions->count = search->count;
	return 0;
}

/* Code that has been freed is unmapped or zeroed, and the list may be older than that. */
static bool has_code(const struct target_memory *memory, uint64_t address)
{
	uint64_t bytes = 0;
	int r = memory_read(memory, address & ~(uint64_t)(sizeof(bytes) - 1), &bytes,
			    sizeof(bytes));
	return r == -ESRCH || (r == 0 && bytes != 0);
}

const char *generated_code_find(struct generated_code *regions, const struct process *process,
				const struct target_memory *memory, uint64_t address,
				uint64_t now_ns)
{
	if (!has_code(memory, address))
		return NULL;
	const char *name = find_known(regions, address);
	if (name || now_ns < regions->next_search_ns)
		return name;

	/* A process that has gone lists nothing, and keeps the regions that it had. */
	uint64_t cpu_before = clock_read(CLOCK_THREAD_CPUTIME_ID);
	process_visit_mappings(process, add_mapping, &(struct search){ regions, address, 0 });
	uint64_t pause_ns =
		SEARCH_PAUSE_FACTOR * (clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_before);
	name = find_known(regions, address);
	if (!name || pause_ns > SEARCH_PAUSE_NS || regions->n_searches == SEARCHES_WITHOUT_PAUSE)
		regions->next_search_ns = now_ns + MAX(pause_ns, SEARCH_PAUSE_NS);
	else
		regions->n_searches++;
	return name;
}
