/* The framing of history files. docs/recorder.md is the reference; every release must read it. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "daemon/recorder/recorder.h"

#define FORMAT_VERSION 1
#define FORMAT_PIECE_HEADER_SIZE 32
/* Of a segment, both packed and unpacked. Recording starts a new one far earlier. */
#define FORMAT_SEGMENT_MAX (128 << 20)
#define FORMAT_DESCRIPTION_MAX (16 << 10)
/* After this many damaged places, the rest of a file is given up. */
#define FORMAT_DAMAGE_MAX 64

/* Which segment: a history's id, and when the segment starts. */
struct segment_key {
	uint64_t history_id;
	uint64_t start_ns;
};

struct segment_name {
	char text[48];
};

/* Leaves out the group, which catalog_history_id() adds. */
uint64_t format_history_id(const char *boot_id, const struct process_info *process);
struct segment_name format_segment_name(struct segment_key key);
bool format_parse_segment_name(const char *name, struct segment_key *key);

enum piece_kind {
	PIECE_DESCRIPTION = 'd',
	PIECE_SAMPLES = 's',
	PIECE_CLOSING = 'c', /* has no contents */
	PIECE_IDLE = 'i',    /* in the progress files */
};

/* A piece accounts for all the time from `from_ns` to `until_ns`. */
struct piece {
	enum piece_kind kind;
	uint64_t from_ns, until_ns;
	uint32_t size;
	uint32_t packed_size; /* this and `packed` are set by reading */
	const uint8_t *packed;
};

void format_append_file_header(struct buffer *out);
/* -EBADMSG, or -EPROTONOSUPPORT for another version. */
int format_read_file_header(struct cursor *in);

void format_append_piece(struct buffer *out, const struct piece *piece, const void *contents);
/* Takes the intact piece that `in` starts with, or nothing. */
bool format_read_piece(struct cursor *in, struct piece *piece);
/* Takes the next intact piece, and counts the damaged places on the way. */
bool format_find_piece(struct cursor *in, struct piece *piece, unsigned *n_damaged);
/* Appends the piece's contents. -EBADMSG, -EFBIG if `out` would pass `limit`, or -ENOMEM. */
int format_unpack_piece(const struct piece *piece, struct buffer *out, size_t limit);
/* Likewise for the piece that follows the file header, which must be of that kind. */
int format_unpack_first_piece(const struct buffer *file, enum piece_kind kind, struct buffer *out,
			      size_t limit);

/* In memory, a list of pieces is each one's struct piece followed by its unpacked contents. */
static inline void piece_list_append(struct buffer *list, const struct piece *piece,
				     const void *contents)
{
	buffer_append(list, piece, sizeof(*piece));
	buffer_append(list, contents, piece->size);
}

static inline bool piece_list_take(struct cursor *list, struct piece *piece, const void **contents)
{
	const uint8_t *header = cursor_take(list, sizeof(*piece));
	if (!header)
		return false;
	memcpy(piece, header, sizeof(*piece));
	*contents = cursor_take(list, piece->size);
	return !list->failed;
}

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
