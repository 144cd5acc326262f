/*
 * Makes sense of the items that a nettrace_reader yields, from our traces and from the runtime's:
 * picks out samples, notices and the process, and gathers names on the way.
 */
#pragma once

#include "proto/nettrace_reader.h"
#include "proto/trace.h"

#define TRACE_READER_NAME_BYTES (512 << 20)

enum trace_item_kind {
	TRACE_OTHER,
	TRACE_SAMPLE, /* its time, thread and stack are in the nettrace item */
	TRACE_NOTICE,
	TRACE_CUT_SHORT,
	TRACE_PROCESS,
	TRACE_THREAD_NAME, /* it holds for the later samples of `tid`, until that thread ends */
	TRACE_SOURCE,
	TRACE_CAUSE,
	TRACE_THREAD_LABELS, /* they hold like a thread's name, until the thread gets others */
	TRACE_THREAD,
};
#define N_TRACE_ITEM_KINDS (TRACE_THREAD + 1)

struct trace_item {
	enum trace_item_kind kind;
	enum sample_type sample_type;
	enum activity activity; /* unless it is ACTIVITY_RUNNING, the stack's leaf only shows it */
	/* These four are untrusted, and good until the next call. */
	const char *text; /* a notice, a cause, a command line or a thread's name */
	struct trace_source source;
	const struct trace_cause *cause;
	const struct labels *labels;
	uint64_t tid;
	struct trace_thread thread;
};

struct trace_reader;

int trace_reader_new(struct trace_reader **out);
void trace_reader_free(struct trace_reader *reader);
DEFINE_CLEANUP(struct trace_reader *, trace_reader_free)

/* Give it every item. -EFBIG past TRACE_READER_NAME_BYTES. A malformed payload is TRACE_OTHER. */
int trace_reader_add(struct trace_reader *reader, const struct nettrace_item *item,
		     struct trace_item *out);

/*
 * The function at `address` in a stack taken at `time`, or false. Our addresses are named before
 * their first use, whatever the time. The runtime names its own at the end of the stream, so ask
 * for those then. The text lives as long as the reader.
 */
bool trace_reader_find_function(struct trace_reader *reader, uint64_t address, uint64_t time,
				struct function *out);
/*
 * The frame at one of the daemon's addresses, if the trace gave it a location; or else NULL. The
 * frame, its callees and their text live as long as the reader. Their hashes are not set.
 */
const struct frame *trace_reader_find_frame(const struct trace_reader *reader, uint64_t address);
