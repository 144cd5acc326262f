/*
 * Reads any nettrace 4 stream, in stream order, from bytes fed as they come:
 *
 *	nettrace_reader_feed(reader, bytes, size);
 *	while ((r = nettrace_reader_next(reader, &item)) > 0)
 *		...
 *
 * The bytes are untrusted. Input that stops before NETTRACE_END was cut off.
 */
#pragma once

#include "base/cleanup.h"
#include "proto/nettrace.h"

#define NETTRACE_READER_BLOCK_MAX (16 << 20)
#define NETTRACE_READER_METADATA_BYTES (16 << 20)
#define NETTRACE_READER_STACK_BYTES (64 << 20) /* between two sequence points */
#define NETTRACE_READER_CAPTURE_THREADS 65536  /* past it, their loss is counted afresh */

enum nettrace_item_kind {
	NETTRACE_HEADER,
	NETTRACE_METADATA,
	NETTRACE_EVENT,
	/* No later event is older than `event.time`, and stack ids start afresh. */
	NETTRACE_SEQUENCE_POINT,
	NETTRACE_END,
};

/* Pointers last until the reader's next call; `metadata` lasts as long as the reader. */
struct nettrace_item {
	enum nettrace_item_kind kind;
	const struct nettrace_metadata *metadata; /* of NETTRACE_METADATA and NETTRACE_EVENT */
	struct nettrace_event event;
	const uint64_t *stack; /* leaf first */
	size_t n_frames;
	bool sorted;	 /* no later event is older than this one */
	uint64_t n_lost; /* events that went missing just before this item */
};

struct nettrace_reader;

int nettrace_reader_new(struct nettrace_reader **out);
void nettrace_reader_free(struct nettrace_reader *reader);
DEFINE_CLEANUP(struct nettrace_reader *, nettrace_reader_free)

/* Copies the bytes. Memory stays bounded as long as every feed is read to its end. */
int nettrace_reader_feed(struct nettrace_reader *reader, const void *bytes, size_t size);
/*
 * 1: an item. 0: more bytes are needed, or the stream has ended. Errors are final: -EBADMSG,
 * -EPROTONOSUPPORT (not nettrace 4), -EFBIG (past a limit) or -ENOMEM.
 */
int nettrace_reader_next(struct nettrace_reader *reader, struct nettrace_item *item);

/* NULL until NETTRACE_HEADER. */
const struct nettrace_header *nettrace_reader_header(const struct nettrace_reader *reader);
/* Whether NETTRACE_END was read. */
bool nettrace_reader_ended(const struct nettrace_reader *reader);
/* Where the last whole block ends. A stream cut there needs only its end byte, 01. */
uint64_t nettrace_reader_whole_bytes(const struct nettrace_reader *reader);
/* The memory that the stream has made it take. */
size_t nettrace_reader_held_bytes(const struct nettrace_reader *reader);
/* After an error, its cause in words, such as "an event uses undefined metadata". */
const char *nettrace_reader_error(const struct nettrace_reader *reader);
