/* What nettraced puts into a nettrace stream; docs/reference/formats.md is the reference. */
#pragma once

#include "base/buffer.h"
#include "proto/event.h"
#include "proto/frame.h"
#include "proto/nettrace.h"
#include "proto/provider.h"

#define TRACE_PROVIDER_EVENTPIPE "Microsoft-DotNETCore-EventPipe"
#define TRACE_PROVIDER_NETTRACED "Nettraced"

/* Stands for the stack of a sample whose frames were all left out, as by frames=managed. */
#define TRACE_NO_STACK "[no stack]"
/* Is in the root frame of each process of a dump by name: [Shop, pid 12]. */
#define TRACE_ROOT_PID ", pid "
/* Starts the notice that a program has no symbols. */
#define TRACE_NOTICE_OF_OFFSETS "frames show as offsets"

enum trace_event_id {
	TRACE_EVENT_THREAD_SAMPLE = 0,	/* sampler */
	TRACE_EVENT_PROCESS_INFO = 1,	/* EventPipe */
	TRACE_EVENT_NOTICE = 1,		/* nettraced */
	TRACE_EVENT_CUT_SHORT = 2,	/* nettraced */
	TRACE_EVENT_BINARY = 3,		/* nettraced */
	TRACE_EVENT_LOCATION = 4,	/* nettraced */
	TRACE_EVENT_THREAD_NAME = 5,	/* nettraced */
	TRACE_EVENT_SOURCE = 6,		/* nettraced */
	TRACE_EVENT_CAUSE = 7,		/* nettraced */
	TRACE_EVENT_THREAD_LABELS = 8,	/* nettraced */
	TRACE_EVENT_THREAD = 9,		/* nettraced */
	TRACE_EVENT_METHOD_START = 143, /* rundown: DCStart; runtime: load */
	TRACE_EVENT_METHOD_END = 144,	/* rundown: DCEnd; runtime: unload */
	TRACE_EVENT_MODULE_LOAD = 152,	/* runtime */
	TRACE_EVENT_MODULE_START = 153, /* rundown: DCStart; runtime: unload */
	TRACE_EVENT_MODULE_END = 154,	/* rundown */
};

struct trace_process {
	const char *command_line;
	const char *os;
	const char *architecture;
};

/* Where a process of the trace ran, and what it was. What is not known is empty, and never NULL. */
struct trace_source {
	const char *name; /* "Shop" */
	const char *pid;  /* as the host sees it */
	const char *host;
	const char *pod;     /* "retail/shop-5d8f7" */
	const char *runtime; /* "CoreCLR 10.0.12" */
	const char *build;   /* of the program's own assembly or executable */
};

/* Whose a thread is. It holds for the thread's later samples. */
struct trace_thread {
	uint64_t tid;
	uint32_t source;	/* as below */
	uint64_t start_unix_ns; /* of the process, if this is its main thread; otherwise 0 */
};

/* An event of proto/event.h. */
struct trace_cause {
	enum event_kind kind;
	uint32_t source;	 /* which of the trace's sources it is of, from 0 */
	uint64_t from, until;	 /* in the trace's ticks */
	uint64_t tid;		 /* or 0 */
	const char *thread_name; /* empty if it is the name that the thread's samples have */
	struct values values;
	/* It is in the payload, so that no stock tool takes the event for a sample. */
	uint32_t stack_id;
};

/*
 * The daemon's frames have made-up addresses, which no process can map. The top byte, less 0x70,
 * is the frame's kind. The next byte is the activity that a leaf such as [blocked] stands for.
 */
#define TRACE_ADDRESS_BASE (UINT64_C(0x70) << 56)
#define TRACE_ADDRESS_KIND_SHIFT 56
#define TRACE_ADDRESS_ACTIVITY_SHIFT 48

/* Any other address is from the runtime's own stacks, which hold only managed frames. */
static inline enum frame_kind trace_address_kind(uint64_t address)
{
	uint64_t kind = (address - TRACE_ADDRESS_BASE) >> TRACE_ADDRESS_KIND_SHIFT;
	return kind <= FRAME_MARKER ? (enum frame_kind)kind : FRAME_MANAGED;
}

/* The leaf frame that shows an activity, such as "[blocked]"; NULL if the activity has none. */
const char *trace_activity_frame(enum activity activity);
/* Appends "App!Shop.Cart.Total(int32)", "libc.so.6!read" or "[blocked]". */
void trace_function_text(struct buffer *out, const struct function *function);
