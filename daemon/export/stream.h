/*
 * Writes samples and the runtime's events, given in time order, as one nettrace stream.
 *
 * The sink is a plain buffer. Its owner takes bytes from it between calls and sends them wherever
 * it likes, so nothing in this folder knows of sockets or files. Only whole blocks are appended.
 *
 * Readers weigh a sample by the gap to its thread's next one. The stream therefore remembers each
 * thread's current sample, to repeat it after an event that would take its weight, and to end it
 * with [lost] while the sink is congested.
 */
#pragma once

#include "daemon/model/event.h"
#include "daemon/model/sample.h"
#include "daemon/runtime/runtime.h"
#include "proto/trace_writer.h"

#define STREAM_OS "Linux"

#define STREAM_MAX_THREADS (1 << 17) /* followed at once; samples of more are counted as lost */

struct stream_options {
	struct nettrace_header header;
	const char *command_line;
	bool managed_only;
	bool with_causes; /* our own events, and the labels of samples */
};

/* A frame of one of the runtime's stacks. */
struct event_frame {
	uint64_t address;
	const struct function *function; /* NULL: the address stays, for the rundown to name */
};

/* An event of the runtime's. */
struct forwarded_event {
	struct nettrace_event event; /* with a metadata id of this stream's */
	bool takes_weight;	     /* readers treat it as a sample */
	size_t n_frames;
	struct event_frame *frames;
};

struct stream;

int stream_new(struct stream **out, struct buffer *output, const struct stream_options *options);
void stream_free(struct stream *stream);
DEFINE_CLEANUP(struct stream *, stream_free)
/* The memory that the stream takes, without its sink. */
size_t stream_held_bytes(const struct stream *stream);
/* The writer to add notices with. */
struct trace_writer *stream_trace(const struct stream *stream);
/* The writer to add metadata and losses with, and to flush. */
struct nettrace_writer *stream_nettrace(const struct stream *stream);

/* Says where a process of the trace ran, and what it was. */
void stream_add_source(struct stream *stream, const struct process_info *process,
		       const struct runtime_info *runtime);
/* `main_of` is NULL, or a process that started since this boot and whose main thread it is. */
void stream_add_thread(struct stream *stream, uint64_t time_ns, uint32_t tid, uint32_t source,
		       const struct process_info *main_of);
/* `root`, if not NULL, goes above the stack. Functions must live until the thread has ended. */
void stream_add_sample(struct stream *stream, const struct sample *sample,
		       const struct function *root);
/* At any time. `source` counts the calls of stream_add_source(), from 0. */
void stream_add_event(struct stream *stream, const struct event *event, uint32_t source,
		      const struct function *root);
void stream_add_forwarded(struct stream *stream, const struct forwarded_event *event);
/* Ends every thread's current sample with `activity`, which has no stack, and forgets them. */
void stream_end_threads(struct stream *stream, uint64_t time_ns, enum activity activity);

/* While it is congested, what is added is counted as lost. Time 0 is that of the last addition. */
void stream_set_congested(struct stream *stream, bool congested, uint64_t time_ns);
bool stream_congested(const struct stream *stream);
/* Counts events that the caller had to drop before they reached the stream. */
void stream_drop(struct stream *stream, uint64_t n_events);
uint64_t stream_n_dropped(const struct stream *stream);

/* Ends the threads that are left, says what was dropped or moved, and ends the trace. */
void stream_finish(struct stream *stream);
