/* The mappings that CoreCLR writes code into, for the stubs that are in no map of its own. */
#pragma once

#include "daemon/process/process.h"

#define STUB_REGIONS_MAX 4096 /* that are remembered, beside the one last looked for */

/* Empty when zeroed. */
struct stub_regions {
	struct stub_region *items; /* by address */
	size_t count, capacity;
	unsigned n_searches;
	uint64_t next_search_ns;
};

void stub_regions_deinit(struct stub_regions *regions);
/* Reads the process's mappings again if `address` is in none that are known. */
bool stub_regions_hold(struct stub_regions *regions, const struct process *process,
		       const struct target_memory *memory, uint64_t address, uint64_t now_ns);
