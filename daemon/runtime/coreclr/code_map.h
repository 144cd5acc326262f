/*
 * Reads CoreCLR's own map of the code that it has compiled or loaded.
 *
 * The map leads from an address to a section: a JIT heap, a ReadyToRun image or a range of stubs.
 * A heap has a "nibble map" of where its methods start, and an image has a sorted table of them.
 * Only sections that the runtime never frees are remembered here.
 */
#pragma once

#include "daemon/arch/arch.h"
#include "daemon/runtime/coreclr/layout.h"
#include "daemon/runtime/coreclr/names/ready_to_run.h"

#define CODE_MAP_MAX_SECTIONS 4096 /* so many are remembered, and others are read each time */
#define CODE_MAP_MAX_METHOD_BYTES (4 << 20)

enum code_kind {
	CODE_JIT,
	CODE_READY_TO_RUN,
	CODE_STUB_BLOCK, /* stubs in a JIT heap */
	CODE_PRECODE,	 /* a range of nothing but method entry stubs */
	CODE_IMPORT_THUNK,
};

struct code_location {
	enum code_kind kind;
	bool freeable;
	uint64_t base; /* of the addresses in `function` */
	struct runtime_function function;
	union {
		struct {
			uint64_t start, header, method_desc, heap;
		} jit;
		struct ready_to_run_location ready_to_run;
		unsigned stub_kind;
	};
};

/* Empty when only the first two members are set. */
struct code_map {
	const struct clr_layout *layout;
	const struct target_memory *memory;
	struct code_section *sections; /* those that are never freed, by address */
	size_t n_sections, capacity;
};

void code_map_deinit(struct code_map *map);
/* -ENOENT: in no section. -ESTALE: in a JIT heap, but in no method of it. */
int code_map_find(struct code_map *map, uint64_t address, struct code_location *location);
/* Whether the map has a section, and has it where the layout says that it belongs. */
bool code_map_is_plausible(const struct clr_layout *layout, const struct target_memory *memory);
