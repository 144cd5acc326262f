/*
 * Where CoreCLR keeps its threads and its code. Offsets come from the contract descriptor, and from
 * tables for what .NET 8 and 9 do not publish. Nothing here has been checked against the process.
 */
#pragma once

#include "daemon/runtime/descriptor.h"

#define CORECLR_OLDEST_MAJOR 8

struct clr_layout {
	/* Addresses of variables. */
	uint64_t thread_store, finalizer_thread, code_range_map;

	uint32_t store_first_link, store_count;
	uint32_t thread_state, thread_gc_mode, thread_frame, thread_link, thread_os_id;
	uint32_t thread_object_handle; /* leads to the managed Thread; 0 if it is not known */
	uint32_t thread_locals;	       /* of a pointer to what holds the allocation context, or 0 */
	uint32_t allocation_context;   /* within that, or else within the Thread */
	uint32_t call_frame_sp, call_frame_pc, call_frame_fp;
	uint32_t fragment_next, fragment_begin, fragment_end, fragment_section;
	uint32_t section_begin, section_end, section_flags, section_module, section_heap;
	uint32_t heap_allocator, heap_map_base, heap_nibble_map;
	uint32_t header_method, header_n_functions, header_functions;

	/* A runtime that lacks these is still traced, with fewer causes. */
	struct clue_probe clues;
	uint64_t object_type_variable;

	/* What differs between versions of the contracts. */
	uint32_t link_destination; /* where within the next Thread a link points */
	uint32_t trapped_mask;
	bool has_new_stub_kinds;
};

/*
 * Checks the version of each contract that nettraced relies on, those for names included.
 * `descriptor` is NULL on .NET 8. -EAGAIN while the runtime has yet to fill in its `dac_table`.
 */
int clr_layout_read(struct clr_layout *layout, const struct target_memory *memory,
		    const struct descriptor *descriptor, uint64_t dac_table,
		    struct runtime_info *info);
