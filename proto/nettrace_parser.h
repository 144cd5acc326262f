/*
 * The state of a nettrace reader, and the parsing that versions 4 and 6 have in common.
 *
 * Invariants:
 * - A block is entered only once all of it has been fed, so nothing inside it waits for bytes.
 * - The first error is final.
 * - Every table has a limit, which proto/nettrace.h states.
 */
#pragma once

#include "base/map.h"
#include "proto/nettrace.h"
#include "proto/nettrace_wire.h"

/* What a parsing step returns, besides a negative errno. */
enum step {
	STEP_NEEDS_BYTES,
	STEP_ITEM,
	STEP_NO_ITEM,
};

enum block_kind {
	BLOCK_NONE,
	BLOCK_METADATA,
	BLOCK_EVENTS,
};

struct record {
	struct nettrace_event event;
	uint64_t thread; /* its id in version 4, and its index in version 6 */
	uint64_t capture_thread;
	uint32_t sequence;
	bool sorted;
};

struct nettrace_reader {
	struct buffer input;
	size_t position;    /* in `input` */
	uint64_t n_dropped; /* bytes of the stream ahead of `input` */
	uint64_t whole_bytes;
	bool accepts_version_6;
	bool started, has_header, ended;
	int error;
	const char *error_text;
	struct nettrace_header header;
	uint32_t pointer_size;

	/* The block being read, which is whole in `input`. */
	enum block_kind block;
	size_t block_left;
	bool compressed;
	struct record record; /* the last one, on which a compressed one builds */

	struct map metadata;
	size_t metadata_bytes;
	struct map threads;	  /* version 6, by index: see nettrace_v6.c */
	struct map sequences;	  /* by capture thread */
	bool forgot_sequences;	  /* a thread that is not in `sequences` may be an old one */
	struct map stack_offsets; /* by id: where its frames start in `frames`, after their count */
	uint64_t *frames;
	size_t n_frames, frames_capacity;
	struct buffer scratch;
};

/* Both record the error, and return it. */
int parser_fail(struct nettrace_reader *reader, int error, const char *text);
int parser_out_of_memory(struct nettrace_reader *reader);

struct cursor parser_unread(const struct nettrace_reader *reader);
/* Moves the reader to where `in`, a cursor over its input, has got to. */
void parser_consume(struct nettrace_reader *reader, const struct cursor *in);

/* Reads the clock and the pointer size, with which the header of both versions starts. */
int parser_read_clock(struct nettrace_reader *reader, struct cursor *in);
/* Starts on a block of records. `in` is the block's body. */
int parser_enter_records(struct nettrace_reader *reader, enum block_kind kind, struct cursor *in);
/* Reads the fields of a compressed record that come before its activity ids or its labels. */
uint8_t parser_read_compressed_start(struct cursor *in, struct record *record);
/* The same for a record that is not compressed. */
void parser_read_plain_start(struct cursor *in, struct record *record);
int parser_read_stacks(struct nettrace_reader *reader, struct cursor *in);
void parser_find_stack(const struct nettrace_reader *reader, uint32_t id,
		       struct nettrace_item *item);
void parser_forget_stacks(struct nettrace_reader *reader);

/* Keeps a copy. `reader->scratch` holds the provider, and the event's name from `name_offset` on.
 */
int parser_add_metadata(struct nettrace_reader *reader, struct nettrace_metadata parsed,
			size_t name_offset, struct nettrace_item *item);
void parser_forget_metadata(struct nettrace_reader *reader);
/* Makes an item of `reader->record`, with its metadata and its stack. */
int parser_yield_event(struct nettrace_reader *reader, struct nettrace_item *item);
/* Notes that `thread` has reached `sequence`, `n_present` events of that being in the stream. */
int parser_count_loss(struct nettrace_reader *reader, uint64_t thread, uint32_t sequence,
		      uint32_t n_present, struct nettrace_item *item);
