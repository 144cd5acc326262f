/* The contents of a nettrace stream, as its writer takes them and its reader gives them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* TraceEvent keeps both sizes in 16 bits: a larger payload makes it reject the whole file. */
#define NETTRACE_PAYLOAD_MAX 65535
#define NETTRACE_STACK_MAX_FRAMES 8000
#define NETTRACE_ACTIVITY_ID_SIZE 16

struct nettrace_header {
	uint64_t sync_unix_ns;	   /* clock time at `sync_ticks`; kept to the millisecond */
	uint64_t sync_ticks;	   /* readers discard samples at or before it */
	uint64_t ticks_per_second; /* the writer takes 0 for nanoseconds */
	uint32_t pid;
	uint32_t n_cpus;
	uint32_t sampling_rate_ns;
	uint32_t version; /* 4 or 6, from the reader; the writer always writes 4 */
};

/* Describes one kind of event. */
struct nettrace_metadata {
	uint32_t id;
	const char *provider;
	const char *name; /* often empty */
	uint32_t event_id;
	uint32_t version;
	uint32_t level;
	uint64_t keywords;
	/* The whole record as it was read, with its fields and tags; NULL in version 6. */
	const uint8_t *raw;
	size_t raw_size;
};

struct nettrace_event {
	uint32_t metadata_id;
	uint32_t stack_id; /* 0: no stack */
	uint64_t time;	   /* in the header's ticks */
	uint64_t tid;
	uint32_t pid; /* only in version 6, whose streams may hold several processes */
	uint32_t cpu;
	uint8_t activity_id[NETTRACE_ACTIVITY_ID_SIZE];
	uint8_t related_activity_id[NETTRACE_ACTIVITY_ID_SIZE];
	const void *payload;
	size_t payload_size;
};

#define NETTRACE_READER_BLOCK_MAX (16 << 20)
#define NETTRACE_READER_METADATA_BYTES (16 << 20)
#define NETTRACE_READER_STACK_BYTES (64 << 20) /* between two sequence points */
#define NETTRACE_READER_CAPTURE_THREADS 65536  /* past it, their sequence numbers are forgotten */
#define NETTRACE_READER_THREADS (1 << 20)      /* in the thread table of version 6 */

enum nettrace_item_kind {
	NETTRACE_HEADER,
	NETTRACE_METADATA,
	NETTRACE_EVENT,
	/* No later event is older than `event.time`, and stack ids start afresh. */
	NETTRACE_SEQUENCE_POINT,
	NETTRACE_LOSS, /* has nothing but `n_lost` */
	NETTRACE_END,
};

/* Pointers last until the reader's next call; in version 4, `metadata` outlasts them all. */
struct nettrace_item {
	enum nettrace_item_kind kind;
	const struct nettrace_metadata *metadata; /* of NETTRACE_METADATA and NETTRACE_EVENT */
	struct nettrace_event event;
	const uint64_t *stack; /* leaf first */
	size_t n_frames;
	bool sorted;	 /* no later event is older than this one */
	uint64_t n_lost; /* events that went missing just before this item */
};
