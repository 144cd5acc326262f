/*
 * Exports the recorded history of one or more processes as a single nettrace stream.
 *
 * The caller pulls: each history_export_write() appends a bounded amount to the sink, a buffer that
 * the caller drains at its own pace. Nothing is ever dropped, and a slow sink costs no memory.
 *
 * Invariants:
 * - Samples are in time order across all the processes, and no two processes share a thread id.
 * - A stream that ends early is still well formed, and says that it was cut short.
 */
#pragma once

#include "daemon/export/stream.h"
#include "daemon/recorder/history_reader.h"

#define HISTORY_EXPORT_MAX_AT_ONCE 500 /* processes that run at the same moment */
/* A range that is longer than this, and has more bytes, is worth reading from digests. */
#define HISTORY_DIGESTS_AFTER_NS (3600 * NS_PER_SECOND)
#define HISTORY_DIGESTS_AFTER_BYTES (8 << 20)
/* One turn of the event loop writes at most this many samples, or about this many bytes. */
#define HISTORY_SAMPLES_PER_TURN 8192
#define HISTORY_BYTES_PER_TURN (256 << 10)

/* One process's history. */
struct history_source {
	uint64_t history_id;
	uid_t uid;
	uint64_t first_unix_ns, last_unix_ns;
	uint64_t name_hash, disk_bytes;
};

/* What the pointers refer to must outlive the export. */
struct history_export_options {
	struct recorder *recorder;
	const struct history_source *sources; /* at least one, sorted by first_unix_ns */
	size_t n_sources;
	bool has_roots; /* each process gets a root frame with its name and pid */
	uint64_t since_unix_ns, until_unix_ns;
	bool managed_only;
	struct history_reader_options reader; /* its `ready` follows -EAGAIN */
};

struct history_export;

/* Appends the start of the stream to `sink`. -ENOENT if the first history has been removed. */
int history_export_new(struct history_export **out, struct buffer *sink,
		       const struct history_export_options *options);
void history_export_free(struct history_export *export);
DEFINE_CLEANUP(struct history_export *, history_export_free)

/* 1: there is more. 0: all is written. -EAGAIN: wait for `ready`. Other errors are final. */
int history_export_write(struct history_export *export);
/* Ends the stream. `problem` is NULL if all was written, or else why the rest is missing. */
void history_export_finish(struct history_export *export, const char *problem);
/* The writer to add notices with. */
struct trace_writer *history_export_trace(const struct history_export *export);
/* The memory that it takes, without its readers, which charge for their own. */
size_t history_export_held_bytes(const struct history_export *export);
/* The cause and the cure of an error from this module or from a history reader. */
const char *history_export_strerror(int error);
