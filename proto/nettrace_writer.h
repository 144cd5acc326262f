/*
 * Writes a nettrace 4 stream: one capture thread, every event marked as sorted. Only whole blocks
 * reach the output, metadata and stacks ahead of the events that use them, so the stream may be
 * cut after any call. The owner takes bytes from the output whenever it likes. When memory runs
 * out, the output's `failed` is set and the stream is over.
 */
#pragma once

#include "base/buffer.h"
#include "proto/nettrace.h"

/* Past this many bytes of stacks, a sequence point lets both sides forget them. */
#define NETTRACE_WRITER_STACK_BYTES (8 << 20)

struct nettrace_writer;

/* Appends the header to `output`, which must outlive the writer. */
int nettrace_writer_new(struct nettrace_writer **out, struct buffer *output,
			const struct nettrace_header *header);
void nettrace_writer_free(struct nettrace_writer *writer);
DEFINE_CLEANUP(struct nettrace_writer *, nettrace_writer_free)

/*
 * Returns a new metadata id, or -EMSGSIZE or -EBADMSG. With `raw` set, that record is copied under
 * the new id. Otherwise `string_fields`, NULL or a list that ends in NULL, names the fields.
 */
int nettrace_writer_add_metadata(struct nettrace_writer *writer,
				 const struct nettrace_metadata *metadata,
				 const char *const *string_fields);

/*
 * Stacks are known by a hash of the caller's choosing. An id is good until the next
 * nettrace_writer_add_stack(), so look it up for each event. 0: not known.
 */
uint32_t nettrace_writer_find_stack(const struct nettrace_writer *writer, uint64_t hash);
/* Leaf first. Frames past NETTRACE_STACK_MAX_FRAMES are left out. 0 for an empty stack. */
uint32_t nettrace_writer_add_stack(struct nettrace_writer *writer, uint64_t hash,
				   const uint64_t *addresses, size_t n_addresses);

/*
 * A time before the last event's is moved up to it. -EMSGSIZE: the payload is over
 * NETTRACE_PAYLOAD_MAX, and the event is counted as lost.
 */
int nettrace_writer_add_event(struct nettrace_writer *writer, const struct nettrace_event *event);
/* Leaves a gap in the sequence numbers, which readers report as lost events. */
void nettrace_writer_add_loss(struct nettrace_writer *writer, uint64_t n_events);

/* The time of the last event, or the header's sync_ticks. */
uint64_t nettrace_writer_time(const struct nettrace_writer *writer);
/* The memory that its tables and unfinished blocks take. */
size_t nettrace_writer_held_bytes(const struct nettrace_writer *writer);
/* Moves all that is pending to the output. Full blocks go there by themselves. */
void nettrace_writer_flush(struct nettrace_writer *writer);
/* Flushes and ends the stream. Only nettrace_writer_free() may follow. */
void nettrace_writer_finish(struct nettrace_writer *writer);
