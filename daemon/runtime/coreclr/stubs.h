/*
 * Names for the short routines that CoreCLR generates and that belong to no method.
 *
 * Most stubs are in the runtime's code map. The copy of the write barriers and the stubs that the
 * runtime assembles one by one are not, and other libraries generate code too. Such an address is
 * therefore called a stub only on evidence from the runtime itself.
 */
#pragma once

#include "daemon/runtime/coreclr/code_map.h"

/* Nothing has been found when it is zeroed. */
struct write_barrier_search {
	uint64_t page;
	bool searched; /* in this batch; the owner clears it */
};

/* For a location that is neither JIT nor ReadyToRun code. */
const char *stub_name_in_map(const struct clr_layout *layout, const struct code_location *location);
/* NULL unless the code at `pc`, in the mapping of this name, is known to be the runtime's. */
const char *stub_name_outside_map(struct write_barrier_search *barriers,
				  const struct target_memory *memory, const struct runtime *runtime,
				  uint64_t pc, const char *mapping_name);
