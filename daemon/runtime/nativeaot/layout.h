/*
 * Where NativeAOT keeps its threads. Up to .NET 10 it describes them in a debug header, and from
 * .NET 11 on in a contract descriptor. The linker drops that from a program without debugger
 * support, whose layout then comes from a table. Nothing here has been checked against the live
 * threads.
 */
#pragma once

#include "daemon/runtime/runtime.h"

/* Where the runtime's description of itself is. At least one of the two is 0. */
struct aot_description {
	uint64_t debug_header, descriptor;
};

struct aot_layout {
	uint64_t thread_store; /* the address of a pointer to it, or 0 if that is not known */
	uint32_t store_first_thread;
	uint32_t thread_next, thread_state, thread_frame, thread_exceptions;
	uint32_t thread_os_id; /* set only without a thread store */
};

/* Searches the data below `end` for a description that is not exported. May set the version. */
struct aot_description aot_description_search(const struct target_memory *memory, uint64_t end,
					      struct runtime_info *info);
/* Also sets the version in `info`. -EAGAIN while the runtime has yet to describe itself. */
int aot_layout_read(struct aot_layout *layout, const struct target_memory *memory,
		    const struct aot_description *description, struct runtime_info *info);
