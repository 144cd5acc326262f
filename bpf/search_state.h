/* The state of a search for a request, and its ways of reading the target. */
#pragma once

#include "bpf/request_probe.h"
#include "bpf/thread_probe.h"

#define SEARCH_STACK_WORDS 4096 /* the innermost ones; a power of two */
#define SEARCH_CHUNK_WORDS 16
#define SEARCH_MAX_OBJECTS 256	 /* that the stack refers to */
#define SEARCH_OBJECT_WORDS 64	 /* of one task; a power of two */
#define SEARCH_MAX_STEPS 48	 /* from a task to its request */
#define SEARCH_MAX_LINKS 12	 /* in one list of scopes, or one bucket */
#define SEARCH_MAX_FIELDS 24	 /* of one object, where any may hold what is wanted */
#define SEARCH_KNOWN_REQUESTS 64 /* a power of two */
#define SEARCH_KNOWN_BOXES 64	 /* a power of two */
#define SEARCH_HEAD_BYTES 64	 /* of an object; a task's flags and waiter lie within them */
#define REQUEST_ID_LENGTH (CONNECTION_ID_LENGTH + 9) /* a colon and eight hexadecimal digits */

/* A place on the way from a task to its request. */
struct climb {
	__u64 task;
	__u64 continuation; /* the next async method within that task, or 0 */
	__u64 type;	    /* of the task that it started from */
	__u64 waiter;	    /* the task's field, as read with the task */
};

/*
 * What earlier searches have found, since each read is dear. A key includes the owner, and for an
 * object the count of collections. A remembered request must still have the wanted id.
 */
struct search_memory {
	__u64 context_key, request, request_id; /* of the last search by context */
	struct {
		__u64 key, request;
	} by_connection[SEARCH_KNOWN_REQUESTS];
	__u64 box_keys[SEARCH_KNOWN_BOXES]; /* of the types of async methods' tasks */
};

/* This is too large for BPF's stack. Zero it once, and set the first three for each search. */
struct request_search {
	struct request_probe probe;
	__u64 source; /* for probe_read() */
	__u64 owner;  /* tells one target from another */
	struct request_clues clues;

	__u64 request;	  /* Kestrel's object for it, or 0 */
	__u64 request_id; /* a string */
	/* The innermost running task, and another of its type that may be the true one. */
	struct climb running, rival, climb;
	__u64 n_objects, last_object, may_remember;
	__u64 voted[2], votes[2];
	union {
		__u64 words[SEARCH_OBJECT_WORDS];
		__u16 id[REQUEST_ID_LENGTH];
	};
	struct search_memory memory;
} __attribute__((aligned(64)));

struct stack_words {
	__u64 at[SEARCH_STACK_WORDS];
};

#ifdef PROBE_READER
/*
 * The verifier checks a global function once, and not again for each call and each loop's turn.
 * But before Linux 6.13 a program's calls share 512 bytes of stack, in at most eight frames of 32
 * bytes or more, so steps must not nest deeply. `make check-kernel` shows whether they fit.
 */
#ifdef __bpf__
#define SEARCH_STEP __attribute__((noinline))
#define SEARCH_LOOP _Pragma("nounroll")
#else
#define SEARCH_STEP static inline
#define SEARCH_LOOP
#endif

PROBE_FUNCTION int search_read(const struct request_search *search, __u64 address, void *out,
			       __u32 size)
{
	return probe_read((const void *)search->source, address, out, size);
}

/* A failed read gives 0. One that faults costs a microsecond, so a null pointer is not followed. */
PROBE_FUNCTION __u64 peek(const struct request_search *search, __u64 object, __u64 offset)
{
	__u64 word = 0;
	return object && search_read(search, object + offset, &word, sizeof(word)) == 0 ? word : 0;
}

#define FOLLOW(search, object, field) peek(search, object, (search)->probe.offsets[field])

PROBE_FUNCTION __u64 type_of_object(const struct request_search *search, __u64 object)
{
	return peek(search, object, 0) & OBJECT_TYPE_MASK;
}

PROBE_FUNCTION __u64 count_words(const struct request_search *search, __u64 type)
{
	/* The size includes a word that lies before the object. */
	return (__u32)peek(search, type, TYPE_BASE_BYTES_OFFSET) / 8 - 1;
}

PROBE_FUNCTION int is_in_heap(const struct request_search *search, __u64 word)
{
	return word - search->probe.heap_start < search->probe.heap_bytes && word % 8 == 0;
}

PROBE_FUNCTION __u64 key_of(const struct request_search *search, __u64 value, __u32 n_collections)
{
	return value ^ (search->owner << 32 | n_collections) * 0x9e3779b97f4a7c15;
}

/* Reads the object's head into `words`, and returns its type or 0. */
PROBE_FUNCTION __u64 read_head(struct request_search *search, __u64 object)
{
	return object && search_read(search, object, search->words, SEARCH_HEAD_BYTES) == 0
		       ? search->words[0] & OBJECT_TYPE_MASK
		       : 0;
}

#define HEAD_WORD(search, field)                                                                   \
	(search)->words[PROBE_MASK((search)->probe.offsets[field] / 8, SEARCH_HEAD_BYTES / 8 - 1)]
#endif
