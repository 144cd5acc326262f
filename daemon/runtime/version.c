#include "daemon/runtime/version.h"

#include <string.h>

#define CHUNK_BYTES 4096
#define SEARCH_BYTES (2 << 20)

size_t version_parse_numbers(const char *text, unsigned numbers[4], const char **rest)
{
	for (size_t count = 0;; text++) {
		size_t n_digits = strspn(text, "0123456789");
		if (n_digits == 0 || n_digits > 6)
			return 0;
		numbers[count++] = (unsigned)strtoul(text, NULL, 10);
		*rest = text += n_digits;
		if (count == 4 || *text != '.')
			return count;
	}
}

void version_set(struct runtime_info *info, unsigned major, unsigned minor, unsigned patch)
{
	info->major = major;
	snprintf(info->version, sizeof(info->version), "%u.%u.%u", major, minor, patch);
}

int version_search(const struct target_memory *memory, uint64_t lowest, uint64_t from,
		   version_parser *parse, struct runtime_info *info)
{
	char text[CHUNK_BYTES + VERSION_TEXT_MAX + 1] = { 0 };
	uint64_t chunk = from - from % CHUNK_BYTES;

	for (size_t n = 0; n < SEARCH_BYTES && chunk >= lowest; n += CHUNK_BYTES) {
		memcpy(text + CHUNK_BYTES, text, VERSION_TEXT_MAX);
		if (memory_read(memory, chunk, text, CHUNK_BYTES) == 0)
			for (size_t i = 0; i < CHUNK_BYTES; i++)
				if (parse(text + i, info))
					return 0;
		chunk -= CHUNK_BYTES;
	}
	return -ENOENT;
}
