#include "daemon/runtime/stub_regions.h"

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/process/mappings.h"

#include <string.h>

/* A search reads all of /proc/PID/maps. After one that is fruitless or slow, the next waits. */
#define SEARCH_PAUSE_NS (100 * NS_PER_MS)
#define SEARCH_PAUSE_FACTOR 20
#define SEARCHES_WITHOUT_PAUSE 32

struct stub_region {
	uint64_t start, end;
};

struct search {
	struct stub_regions *regions;
	uint64_t address;
	size_t count;
};

void stub_regions_deinit(struct stub_regions *regions)
{
	free(TAKE_PTR(regions->items));
}

static int compare_to_region(const void *key, const void *item)
{
	const struct stub_region *region = item;
	uint64_t address = *(const uint64_t *)key;
	return (address >= region->end) - (address < region->start);
}

static bool is_known(const struct stub_regions *regions, uint64_t address)
{
	return regions->count > 0 && bsearch(&address, regions->items, regions->count,
					     sizeof(*regions->items), compare_to_region);
}

static int add_mapping(void *userdata, const struct mapping *mapping)
{
	struct search *search = userdata;
	struct stub_regions *regions = search->regions;
	struct stub_region region = { mapping->start, mapping->end };

	/* With W^X, the runtime's code is in a memfd; without, it is anonymous. */
	if (!mapping->executable ||
	    (mapping->path[0] && !strstr(mapping->path, "memfd:doublemapper")) ||
	    (search->count >= STUB_REGIONS_MAX &&
	     compare_to_region(&search->address, &region) != 0))
		return 0;
	int r = ARRAY_RESERVE(regions->items, regions->capacity, search->count + 1);
	if (r < 0)
		return r;
	regions->items[search->count++] = region;
	regions->count = search->count;
	return 0;
}

/* The runtime unmaps or zeroes the code that it frees, and the list may be older than that. */
static bool has_code(const struct target_memory *memory, uint64_t address)
{
	uint32_t bytes = 0;
	int r = memory_read(memory, address & ~(uint64_t)(sizeof(bytes) - 1), &bytes,
			    sizeof(bytes));
	return r == -ESRCH || (r == 0 && bytes != 0);
}

bool stub_regions_hold(struct stub_regions *regions, const struct process *process,
		       const struct target_memory *memory, uint64_t address, uint64_t now_ns)
{
	if (!has_code(memory, address))
		return false;
	if (is_known(regions, address))
		return true;
	if (now_ns < regions->next_search_ns)
		return false;

	/* A process that has gone lists nothing, and keeps the regions that it had. */
	uint64_t cpu_before = clock_read(CLOCK_THREAD_CPUTIME_ID);
	process_visit_mappings(process, add_mapping, &(struct search){ regions, address, 0 });
	uint64_t pause_ns =
		SEARCH_PAUSE_FACTOR * (clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_before);
	bool found = is_known(regions, address);
	if (!found || pause_ns > SEARCH_PAUSE_NS || regions->n_searches == SEARCHES_WITHOUT_PAUSE)
		regions->next_search_ns = now_ns + MAX(pause_ns, SEARCH_PAUSE_NS);
	else
		regions->n_searches++;
	return found;
}
