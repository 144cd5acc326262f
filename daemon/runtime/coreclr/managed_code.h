/*
 * Gives a name and a frame rule for each address in CoreCLR's code map. The name of code that is
 * never freed is read once. That of any other is read again in each batch: see freeable.h.
 */
#pragma once

#include "daemon/runtime/coreclr/body_cache.h"
#include "daemon/runtime/coreclr/code_map.h"
#include "daemon/runtime/coreclr/freeable.h"

#define MANAGED_CODE_MAX_METHODS 24576 /* past it, the remembered names are all forgotten */

struct managed_code {
	struct code_map map;
	struct clr_names *names; /* the owner sets it before the first lookup */
	struct target_memory
		name_memory; /* what `names` reads: cached or live, as the code needs */
	const struct target_memory *live_memory;
	struct frame_table *functions;
	struct body_cache bodies;
	struct map by_start; /* the functions of code that is never freed */
	struct charge by_start_memory;
	struct freeable_code freeable;
};

/* `layout` need not have been read yet. */
void managed_code_init(struct managed_code *managed, const struct runtime *runtime,
		       const struct clr_layout *layout, const struct runtime_context *context);
void managed_code_deinit(struct managed_code *managed);
/* As runtime_kind.find_code. */
int managed_code_find(struct managed_code *managed, struct code_address address, uint64_t time_ns,
		      struct code *code);
