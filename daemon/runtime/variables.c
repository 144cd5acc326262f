#include "daemon/runtime/variables.h"

#include <string.h>

#define PAGE_BYTES 4096
#define PAGE_WORDS (PAGE_BYTES / sizeof(uint64_t))

uint64_t variables_search(const struct target_memory *memory, const struct runtime *runtime,
			  uint64_t max_bytes, variable_matcher *matches, uint64_t argument)
{
	uint64_t words[PAGE_WORDS + VARIABLE_MAX_WORDS] = { 0 };
	uint64_t end = roundup(runtime->module_end, PAGE_BYTES);
	uint64_t size = MIN(end - runtime->module_start, max_bytes);

	for (uint64_t below = PAGE_BYTES; below <= size; below += PAGE_BYTES) {
		/* A variable may reach into the page above, which was read last. */
		memcpy(words + PAGE_WORDS, words, VARIABLE_MAX_WORDS * sizeof(*words));
		if (memory_read(memory, end - below, words, PAGE_BYTES) < 0)
			memset(words, 0, PAGE_BYTES);
		for (size_t i = 0; i < PAGE_WORDS; i++)
			if (words[i] && matches(words + i, argument))
				return end - below + i * sizeof(*words);
	}
	return 0;
}
