/* What nettraced puts into a nettrace stream; docs/trace-contents.md is the reference. */
#pragma once

#include "base/buffer.h"
#include "proto/nettrace.h"
#include "proto/provider.h"

#define TRACE_PROVIDER_EVENTPIPE "Microsoft-DotNETCore-EventPipe"
#define TRACE_PROVIDER_NETTRACED "Nettraced"

enum trace_event_id {
	TRACE_EVENT_THREAD_SAMPLE = 0,	/* sampler */
	TRACE_EVENT_PROCESS_INFO = 1,	/* EventPipe */
	TRACE_EVENT_NOTICE = 1,		/* nettraced */
	TRACE_EVENT_CUT_SHORT = 2,	/* nettraced */
	TRACE_EVENT_METHOD_START = 143, /* rundown: DCStart; runtime: load */
	TRACE_EVENT_METHOD_END = 144,	/* rundown: DCEnd; runtime: unload */
	TRACE_EVENT_MODULE_LOAD = 152,	/* runtime */
	TRACE_EVENT_MODULE_START = 153, /* rundown: DCStart; runtime: unload */
	TRACE_EVENT_MODULE_END = 154,	/* rundown */
};

/* The payload of ThreadSample. */
enum trace_sample_type {
	TRACE_SAMPLE_ERROR,
	TRACE_SAMPLE_EXTERNAL,
	TRACE_SAMPLE_MANAGED,
};

enum trace_frame_kind {
	TRACE_FRAME_MANAGED,
	TRACE_FRAME_NATIVE,
	TRACE_FRAME_KERNEL,
	TRACE_FRAME_MARKER,
};

/* No part is NULL. A marker has only a name. */
struct trace_function {
	uint64_t hash; /* its identity: equal hashes are one function */
	enum trace_frame_kind kind;
	const char *module;    /* "System.Private.CoreLib", "libc.so.6" */
	const char *scope;     /* "Shop.Cart" */
	const char *name;      /* "Total", "[blocked]" */
	const char *signature; /* "instance int64  (int32)" */
};

struct trace_process {
	const char *command_line;
	const char *os;
	const char *architecture;
};

/* No process can map these addresses. The top byte, less 0x70, is the frame's kind. */
#define TRACE_ADDRESS_BASE (UINT64_C(0x70) << 56)
#define TRACE_ADDRESS_KIND_SHIFT 56

/* An address that is not one of ours is from the runtime's own stacks, and so managed. */
static inline enum trace_frame_kind trace_address_kind(uint64_t address)
{
	uint64_t kind = (address - TRACE_ADDRESS_BASE) >> TRACE_ADDRESS_KIND_SHIFT;
	return kind <= TRACE_FRAME_MARKER ? (enum trace_frame_kind)kind : TRACE_FRAME_MANAGED;
}

/* Appends "App!Shop.Cart.Total(int32)", "libc.so.6!read" or "[blocked]". */
void trace_function_text(struct buffer *out, const struct trace_function *function);
