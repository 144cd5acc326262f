/* A name and a rule for each address in CoreCLR's code map, with care for code that is freed. */
#pragma once

#include "daemon/runtime/coreclr/body_cache.h"
#include "daemon/runtime/coreclr/code_map.h"

#define MANAGED_CODE_MAX_METHODS 24576 /* whose names are remembered; then it starts afresh */

struct managed_code {
	struct code_map map;
	struct clr_names *names;
	struct target_memory name_memory; /* what `names` reads through: it changes with the code */
	const struct target_memory *live_memory;
	struct function_table *functions;
	struct body_cache bodies;
	struct map by_start;		      /* functions of code that is never freed */
	struct freeable_name *freeable_names; /* of code that can be */
	uint64_t batch_ns;
	uint64_t last_reuse_ns; /* when freed code was last found replaced, or 0 */
};

void managed_code_deinit(struct managed_code *managed);
/* As runtime_kind.find_code. */
int managed_code_find(struct managed_code *managed, struct code_address address, uint64_t time_ns,
		      struct code *code);
const struct function *managed_code_stub(struct managed_code *managed, const char *name);
