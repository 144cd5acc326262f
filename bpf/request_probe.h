/*
 * What BPF must know of a target to tell which request a thread works for, and what it then finds.
 * bpf/request_search.h has the search itself.
 */
#pragma once

#include <linux/types.h>

#define ROUTE_MAX_LENGTH 160 /* UTF-16 units; the rest is left out */
#define MAX_ASYNC_CALLERS 29
#define CALLER_IS_CONTINUATION 1

/* The states of a task, in its m_stateFlags. */
#define TASK_IS_PROMISE 0x400
#define TASK_IS_HIDDEN 0x800
#define TASK_IS_STARTED 0x10000
#define TASK_IS_INVOKED 0x20000
#define TASK_IS_COMPLETE 0x1600000
#define TASK_IS_WAITING 0x2000000

/* The fields that the search reads. daemon/requests/heap.c has their names. */
enum request_field {
	FIELD_THREAD_CONTEXT,
	FIELD_CONTEXT_VALUES,
	FIELD_SCOPE_STATE,
	FIELD_SCOPE_PARENT,
	FIELD_SCOPE_REQUEST_ID,

	FIELD_TASK_FLAGS,
	FIELD_TASK_ACTION,
	FIELD_TASK_STATE,
	FIELD_TASK_WAITER,
	FIELD_ACTION_TARGET,
	FIELD_CONTINUATION_NEXT,
	FIELD_CONTINUATION_RESUME,
	FIELD_LINK_WAITER,

	FIELD_DICTIONARY_TABLES,
	FIELD_TABLES_BUCKETS,
	FIELD_NODE_KEY,
	FIELD_NODE_VALUE,
	FIELD_NODE_NEXT,
	FIELD_REFERENCE_WEAK,
	FIELD_WEAK_HANDLE,
	FIELD_CONNECTION_HANDLERS,
	FIELD_LIST_ITEMS,
	FIELD_CONNECTION_PROCESSOR,
	FIELD_PROCESSOR_STREAMS,
	FIELD_STREAMS_BUCKETS,
	FIELD_STREAMS_ENTRIES,

	FIELD_REQUEST_ID,
	FIELD_REQUEST_METHOD,
	FIELD_REQUEST_ENDPOINT,
	FIELD_ENDPOINT_PATTERN,
	FIELD_PATTERN_TEXT,
	N_REQUEST_FIELDS,
};

/* Kestrel has one object for the request of an HTTP/1.1 connection, and one for each stream. */
enum protocol {
	PROTOCOL_HTTP1,
	PROTOCOL_HTTP2,
	N_PROTOCOLS,
};

/*
 * What is not known is 0. BPF may read a probe while the daemon changes it, which is harmless: the
 * search checks what it finds, and trusts no value of the probe to be small.
 */
struct request_probe {
	__u64 task_type; /* 0 while nothing is searched for */
	__u64 action_type;
	__u64 heap_start, heap_bytes;
	__u64 collection_count, pause_flag; /* their addresses */
	__u64 continuation_type,
		link_type; /* of the runtime's own async methods, from .NET 11 on */
	__u64 protocol_bases[N_PROTOCOLS], protocol_types[N_PROTOCOLS];
	__u64 scope_type, request_scope_type, endpoint_type;
	__u64 connections;  /* Kestrel's dictionary of them */
	__u64 id_above_key; /* a connection's id, less its key in that dictionary */
	__u16 thread_handle, task_bytes;
	__u16 offsets[N_REQUEST_FIELDS];
};

/* How a request was found. All but the first must be confirmed by the thread's unwound stack. */
enum request_source {
	REQUEST_NOT_FOUND,
	REQUEST_BY_CONTEXT,    /* the logging scope of the thread's execution context names it */
	REQUEST_BY_TASK,       /* it awaits, through other tasks, the task that the thread runs */
	REQUEST_BY_STACK,      /* the stack refers to it more often than to any other */
	REQUEST_BY_NOTE,       /* the thread's context named it as the latest collection began */
	REQUEST_BY_NOTED_TASK, /* it awaited the thread's task at that moment */
};

struct request_clues {
	__u64 running_type; /* of the task that the thread runs, or 0 */
	/* Innermost first: a task's type, or a ResumeInfo plus CALLER_IS_CONTINUATION. */
	__u64 callers[MAX_ASYNC_CALLERS];
	__u64 endpoint;	     /* ASP.NET Core's object, from which the daemon confirms a new route */
	__u32 n_collections; /* that have begun */
	__u8 n_callers, source, method, route_length;
	__u16 route[ROUTE_MAX_LENGTH];
};

/* The parts of managed objects that are the same in every version. */
#define OBJECT_TYPE_MASK (~7ULL) /* the collector borrows the low bits */
#define TYPE_BASE_BYTES_OFFSET 4
#define TYPE_PARENT_OFFSET 16
#define ITEM_COUNT_OFFSET 8 /* of an array or a string */
#define FIRST_ITEM_OFFSET 16
#define FIRST_CHARACTER_OFFSET 12
#define WEAK_HANDLE_MASK (~3ULL)
/* Kestrel's first handler of a connection's heartbeat is a pair, with the connection second. */
#define HANDLER_STATE_OFFSET (FIRST_ITEM_OFFSET + 8)
#define CONNECTION_ID_LENGTH 13 /* digits of base 32 */

/* An entry of a Dictionary<int, Http2Stream>. */
struct stream_entry {
	__u64 stream;
	__u32 hash;
	__s32 next;
	__u64 id;
};

static inline int is_pending_promise(__u32 flags)
{
	return (flags & ~TASK_IS_HIDDEN) == (TASK_IS_WAITING | TASK_IS_PROMISE);
}

/* Kestrel writes digits above 9 as capital letters, whose codes have the bit of 64. */
static inline __u64 parse_digits(const __u16 *digits, int count, int bits)
{
	__u64 value = 0;
	/* Unrolled, the loop would need more stack than BPF has to spare. */
#ifdef __bpf__
#pragma nounroll
#endif
	for (int i = 0; i < count; i++)
		value = value << bits | ((digits[i] - '0' - 7 * (digits[i] >> 6)) & 31);
	return value;
}
