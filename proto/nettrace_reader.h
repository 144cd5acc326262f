/*
 * Reads a nettrace stream, in stream order, from bytes fed as they come:
 *
 *	nettrace_reader_feed(reader, bytes, size);
 *	while ((r = nettrace_reader_next(reader, &item)) > 0)
 *		...
 *
 * The bytes are untrusted. Input that stops before NETTRACE_END was cut off.
 *
 * nettrace_v4.c and nettrace_v6.c know the framing of each version, and nettrace_parser.c has the
 * state and the tables that they share.
 */
#pragma once

#include "base/cleanup.h"
#include "base/cursor.h"
#include "proto/nettrace.h"

struct nettrace_reader;

int nettrace_reader_new(struct nettrace_reader **out);
void nettrace_reader_free(struct nettrace_reader *reader);
DEFINE_CLEANUP(struct nettrace_reader *, nettrace_reader_free)

/* Version 6 is refused without this call, because its metadata cannot be copied to a writer. */
void nettrace_reader_accept_version_6(struct nettrace_reader *reader);

/* Copies the bytes. Memory stays bounded as long as every feed is read to its end. */
int nettrace_reader_feed(struct nettrace_reader *reader, const void *bytes, size_t size);
/*
 * 1: an item. 0: more bytes are needed, or the stream has ended. Errors are final: -EBADMSG,
 * -EPROTONOSUPPORT (another format or version), -EFBIG (past a limit) or -ENOMEM.
 */
int nettrace_reader_next(struct nettrace_reader *reader, struct nettrace_item *item);

/* Gives the item the stack that has this id, or none. */
void nettrace_reader_find_stack(const struct nettrace_reader *reader, uint32_t id,
				struct nettrace_item *item);
/* NULL until NETTRACE_HEADER. */
const struct nettrace_header *nettrace_reader_header(const struct nettrace_reader *reader);
/* Whether NETTRACE_END was read. */
bool nettrace_reader_ended(const struct nettrace_reader *reader);
/* Where the last whole block ends. A stream cut there lacks only its end marker. */
uint64_t nettrace_reader_whole_bytes(const struct nettrace_reader *reader);
/* The bytes that end a stream of this version. */
struct cursor nettrace_reader_end_marker(const struct nettrace_reader *reader);
/* The memory that the stream has made it take. */
size_t nettrace_reader_held_bytes(const struct nettrace_reader *reader);
/* After an error, its cause in words, such as "an event uses undefined metadata". */
const char *nettrace_reader_error(const struct nettrace_reader *reader);
