#include "tests/bench/replay_memory.h"

#include "base/cleanup.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

void saved_memory_deinit(struct saved_memory *saved)
{
	MAP_FOREACH(entry, &saved->pages)
		free(entry->pointer);
	map_deinit(&saved->pages);
}

static const uint8_t *find_page(struct saved_memory *saved, uint64_t address)
{
	const uint8_t *known = map_get_pointer(&saved->pages, address);
	if (known || !saved->live)
		return known;
	_cleanup_free_ uint8_t *page = malloc(SAVED_PAGE_BYTES);
	if (!page || memory_read(saved->live, address, page, SAVED_PAGE_BYTES) < 0 ||
	    map_put_pointer(&saved->pages, address, page) < 0)
		return NULL;
	return TAKE_PTR(page);
}

int saved_memory_read(void *source, uint64_t address, void *out, size_t size)
{
	struct saved_memory *saved = source;
	saved->n_reads++;
	while (size > 0) {
		size_t offset = address % SAVED_PAGE_BYTES,
		       part = MIN(size, SAVED_PAGE_BYTES - offset);
		const uint8_t *page = find_page(saved, address - offset);
		if (!page)
			return -EFAULT;
		out = mempcpy(out, page + offset, part);
		address += part;
		size -= part;
	}
	return 0;
}
