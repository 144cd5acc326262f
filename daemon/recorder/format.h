/*
 * The bytes of history files. docs/reference/formats.md is the reference.
 *
 * A history is what is kept of one process. It consists of segments, one file each, which can be
 * read and removed independently. A segment is a file header followed by chunks. Each chunk is
 * compressed, has a checksum, and states which span of time it accounts for.
 *
 * Invariants:
 * - Every later release reads what this one writes, so no stored number changes its meaning.
 * - A reader passes over kinds of chunk that it does not know, and over the end of a description.
 * - Damage costs only the chunks that it touches, because a reader can find the next chunk.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "daemon/process/process.h"
#include "daemon/runtime/runtime.h"

#define FORMAT_VERSION 2
#define FORMAT_OLDEST_VERSION 1
#define FORMAT_CHUNK_HEADER_SIZE 32
/* The largest segment that is read, packed or unpacked. A writer starts a new one far earlier. */
#define FORMAT_SEGMENT_MAX (128 << 20)
#define FORMAT_DESCRIPTION_MAX (16 << 10)
/* A later time is refused, so that sums of times cannot overflow. */
#define FORMAT_TIME_MAX (UINT64_C(1) << 62)
/* After this many damaged places, the rest of a file is given up. */
#define FORMAT_DAMAGE_MAX 64

/* Identifies a segment, and makes its file's name. */
struct segment_key {
	uint64_t history_id;
	uint64_t start_ns;
};

struct segment_name {
	char text[48];
};

/* The id of the history that the process's samples belong in. It is never 0. */
uint64_t format_history_id(const char *boot_id, const struct process_info *process);
struct segment_name format_segment_name(struct segment_key key);
bool format_parse_segment_name(const char *name, struct segment_key *key);

enum chunk_kind {
	CHUNK_DESCRIPTION = 'd',
	CHUNK_SAMPLES = 'S',
	CHUNK_SAMPLES_1 = 's', /* of version 1, whose frames are bare functions */
	CHUNK_DIGEST = 'D',    /* as CHUNK_SAMPLES; it can stand for all of those before it */
	CHUNK_CLOSING = 'c',   /* has no contents */
	CHUNK_ENDING = 'e',    /* how the process ended; it comes just before the last closing */
	CHUNK_IDLE = 'i',      /* in the progress files */
};

/* A chunk accounts for all the time from `from_ns` to `until_ns`. */
struct chunk {
	enum chunk_kind kind;
	uint64_t from_ns, until_ns;
	uint32_t size;
	uint32_t packed_size; /* this and `packed` are set by reading */
	const uint8_t *packed;
};

void format_append_file_header(struct buffer *out);
/* -EBADMSG, or -EPROTONOSUPPORT for another version. */
int format_read_file_header(struct cursor *in);

void format_append_chunk(struct buffer *out, const struct chunk *chunk, const void *contents);
/* Takes the intact chunk that `in` starts with, or nothing. */
bool format_read_chunk(struct cursor *in, struct chunk *chunk);
/* Takes the next intact chunk, and counts the damaged places on the way. */
bool format_find_chunk(struct cursor *in, struct chunk *chunk, unsigned *n_damaged);
/* Appends the chunk's contents. -EBADMSG, -EFBIG if `out` would pass `limit`, or -ENOMEM. */
int format_unpack_chunk(const struct chunk *chunk, struct buffer *out, size_t limit);
/* The same for the chunk that follows the file header, which must be of that kind. */
int format_unpack_first_chunk(const struct buffer *file, enum chunk_kind kind, struct buffer *out,
			      size_t limit);

/* In memory, a list of chunks is each one's struct chunk followed by its unpacked contents. */
static inline void chunk_list_append(struct buffer *list, const struct chunk *chunk,
				     const void *contents)
{
	buffer_append(list, chunk, sizeof(*chunk));
	buffer_append(list, contents, chunk->size);
}

static inline bool chunk_list_take(struct cursor *list, struct chunk *chunk, const void **contents)
{
	const uint8_t *header = cursor_take(list, sizeof(*chunk));
	if (!header)
		return false;
	memcpy(chunk, header, sizeof(*chunk));
	*contents = cursor_take(list, chunk->size);
	return !list->failed;
}

/* The contents of CHUNK_ENDING are the values of an EVENT_EXIT. It takes at most this much. */
#define FORMAT_ENDING_MAX 128

/* What every segment says about itself. */
struct description {
	char boot_id[37];
	int64_t unix_offset_ns; /* clock time less CLOCK_MONOTONIC */
	uint64_t interval_ns;
	struct process_info process;
	struct runtime_info runtime;
};

void format_append_description(struct buffer *out, const struct description *description);
int format_read_description(const struct buffer *bytes, struct description *description);
