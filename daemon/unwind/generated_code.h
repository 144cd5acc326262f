/*
 * The executable mappings that hold code which was generated at run time: anonymous ones, and
 * those of memory files. The runtime's stubs lie in them, but so does the code of any other JIT.
 *
 * The list is a cache of /proc/PID/maps. Reading that file holds up the target's own mmap() calls,
 * so it is read only for an address that is not listed, and at a limited rate.
 */
#pragma once

#include "daemon/process/process.h"

#define GENERATED_CODE_MAX_REGIONS 4096 /* the one that was last looked for may come on top */

/* Empty when zeroed. */
struct generated_code {
	struct generated_region *items; /* by address */
	size_t count, capacity;
	unsigned n_searches;
	uint64_t next_search_ns;
};

void generated_code_deinit(struct generated_code *regions);
/*
 * Returns the start of the name of the mapping that holds code at `address`, which is empty if it
 * is anonymous, and valid until the next call. NULL if there is no such mapping.
 */
const char *generated_code_find(struct generated_code *regions, const struct process *process,
				const struct target_memory *memory, uint64_t address,
				uint64_t now_ns);
