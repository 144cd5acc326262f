/*
 * Gives a frame and a frame rule for each address in CoreCLR's code map. The name of code that is
 * never freed is read once. That of any other is read again in each batch: see freeable.h.
 */
#pragma once

#include "daemon/runtime/coreclr/body_cache.h"
#include "daemon/runtime/coreclr/code_map.h"
#include "daemon/runtime/coreclr/freeable.h"
#include "daemon/runtime/coreclr/lines/lines.h"

/* Past either, the remembered methods are all forgotten. */
#define MANAGED_CODE_MAX_METHODS 24576
#define MANAGED_CODE_MAX_BYTES (16 << 20)

struct managed_code {
	struct code_map map;
	/* What names and lines are read from: cached or live memory, as the code needs. */
	struct target_memory name_memory;
	const struct target_memory *live_memory;
	struct frame_table *functions;
	struct clr_lines lines;
	struct body_cache bodies; /* points into `by_start` */
	struct map by_start;	  /* owns each struct compiled_method */
	struct map by_definition; /* points to a lasting one of them, by its MethodDesc */
	size_t n_method_bytes;
	struct charge by_start_memory;
	struct freeable_code freeable;
};

/* `layout` need not have been read yet. */
void managed_code_init(struct managed_code *managed, const struct runtime *runtime,
		       const struct clr_layout *layout, const struct runtime_context *context);
void managed_code_deinit(struct managed_code *managed);
/* As clr_lines_find_await(). */
const struct frame *managed_code_find_await(struct managed_code *managed,
					    const struct type *machine, int32_t state);
/* As runtime_kind.find_code. */
int managed_code_find(struct managed_code *managed, struct code_address address, uint64_t time_ns,
		      struct code *code);
