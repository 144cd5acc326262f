/* Reads DotNetRuntimeDebugHeader, in which NativeAOT describes its structures up to .NET 10. */
#pragma once

#include "base/memory.h"

#define DEBUG_HEADER_COOKIE "DNDH"
#define DEBUG_HEADER_MAX_ENTRIES 1024

struct debug_header {
	uint16_t major;
	uint64_t instance; /* the RuntimeInstance */
	uint64_t strings;  /* the address of one of the runtime's own strings */
	uint32_t instance_store, store_first_thread;
	uint32_t thread_next, thread_exceptions;
};

/*
 * -EAGAIN: the runtime has yet to fill it in. -EPROTONOSUPPORT: its version is not known, or it
 * lacks a field. -EBADMSG: it is no such header.
 */
int debug_header_read(struct debug_header *header, const struct target_memory *memory,
		      uint64_t address);
