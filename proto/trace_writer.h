/*
 * Adds samples, names and notices to a nettrace stream. A sample is written so:
 *
 *	uint32_t id = nettrace_writer_find_stack(nettrace, hash);
 *	if (!id) {
 *		addresses[i] = trace_writer_address(trace, frames[i]);       for each frame
 *		id = nettrace_writer_add_stack(nettrace, hash, addresses, n);
 *	}
 *	trace_writer_add_sample(trace, time, tid, type, id);
 *
 * Failures show in the output's `failed`.
 */
#pragma once

#include "proto/nettrace_writer.h"
#include "proto/trace.h"

#define TRACE_TEXT_MAX 8000		 /* bytes in each string of an event; more is cut */
#define TRACE_LABEL_MAX 400		 /* the same for the key and the value of a label */
#define TRACE_WRITER_FUNCTIONS (1 << 20) /* past it, new functions are [unknown] */
#define TRACE_WRITER_LOCATIONS (1 << 20) /* past it, new frames have none */

struct trace_writer;

/* Starts the stream, and flushes the header and ProcessInfo: that much is a valid start. */
int trace_writer_new(struct trace_writer **out, struct buffer *output,
		     const struct nettrace_header *header, const struct trace_process *process);
void trace_writer_free(struct trace_writer *writer);
DEFINE_CLEANUP(struct trace_writer *, trace_writer_free)

/* The underlying writer, for stacks, forwarded events, loss, flushing and finishing. */
struct nettrace_writer *trace_writer_nettrace(const struct trace_writer *writer);

/* The memory that it and the stream beneath take. */
size_t trace_writer_held_bytes(const struct trace_writer *writer);

/* The frame's address in this stream. Its name and location are announced the first time. */
uint64_t trace_writer_address(struct trace_writer *writer, const struct frame *frame);
/* The address of the leaf frame that shows the activity, or 0 if the activity has none. */
uint64_t trace_writer_activity_address(struct trace_writer *writer, enum activity activity);
/* A time at or before the header's sync_ticks is moved to just after it. */
void trace_writer_add_sample(struct trace_writer *writer, uint64_t time, uint64_t tid,
			     enum sample_type type, uint32_t stack_id);
void trace_writer_add_thread(struct trace_writer *writer, uint64_t time,
			     const struct trace_thread *thread);
/* The name holds for the thread's later samples, until the thread ends. */
void trace_writer_name_thread(struct trace_writer *writer, uint64_t tid, const char *name);
/* The labels hold for the thread's later samples, until it gets others or ends. */
void trace_writer_label_thread(struct trace_writer *writer, uint64_t tid,
			       const struct labels *labels);
/* It is written at the stream's present time, so events need not be in order. */
void trace_writer_add_cause(struct trace_writer *writer, const struct trace_cause *cause,
			    const struct labels *labels);
/* Call it once for each process of the trace. */
void trace_writer_add_source(struct trace_writer *writer, const struct trace_source *source);
/* Tells whoever reads the trace what is missing from it, and why. */
void trace_writer_add_notice(struct trace_writer *writer, const char *format, ...) _printf_(2, 3);
/*
 * Says that the stream, though well formed, ends before all that was asked for is in it.
 * nettracectl then fails with `cause`, such as "the daemon shut down", and replaces no file.
 */
void trace_writer_mark_cut_short(struct trace_writer *writer, const char *cause);
