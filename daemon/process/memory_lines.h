/* Serves a read of any size from a cache that holds the target's memory in aligned lines. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

/* Points `bytes` at the line that starts at `address`, or returns a negative errno. */
typedef int line_finder(void *cache, uint64_t address, const uint8_t **bytes);

static inline int memory_read_lines(void *cache, line_finder *find_line, size_t line_bytes,
				    uint64_t address, void *out, size_t size)
{
	for (uint8_t *to = out; size > 0;) {
		size_t offset = address % line_bytes, part = MIN(size, line_bytes - offset);
		const uint8_t *bytes;
		int r = find_line(cache, address - offset, &bytes);
		if (r < 0)
			return r;
		memcpy(to, bytes + offset, part);
		to += part;
		address += part;
		size -= part;
	}
	return 0;
}
