/* What the writer and the reader of nettrace, format version 4, have in common. */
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
	/* The whole record as it was read, field descriptions and tags included. */
	const uint8_t *raw;
	size_t raw_size;
};

struct nettrace_event {
	uint32_t metadata_id;
	uint32_t stack_id; /* 0: no stack */
	uint64_t time;	   /* in the header's ticks */
	uint64_t tid;
	uint32_t cpu;
	uint8_t activity_id[NETTRACE_ACTIVITY_ID_SIZE];
	uint8_t related_activity_id[NETTRACE_ACTIVITY_ID_SIZE];
	const void *payload;
	size_t payload_size;
};
