/*
 * The words in which the daemon, history files, the wire and nettracectl describe what a process
 * did, other than being somewhere: it allocated, threw, was throttled or ended.
 *
 * An event is a kind, a span of time and some numbers. It may have a thread and a stack, whose leaf
 * is a marker such as [type Shop.Row]. The numbers of all enums here are stored in history files
 * and in traces. A new value therefore goes at the end, and no value ever changes.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

#define EVENT_MAX_VALUES 32
#define EVENT_VALUE_MAX (UINT64_C(1) << 56) /* leaves room for sums */
/* A sample seldom stands for a whole number of throws or of requests. */
#define WEIGHT_PER_THROW 1000
#define WEIGHT_PER_REQUEST 1000
#define TYPE_FRAME_PREFIX "[type "
#define UNKNOWN_TYPE_NAME "unknown"
#define AWAIT_FRAME_PREFIX "[awaits "
#define AWAIT_NOT_FOUND "[no await found]"
#define AWAIT_LIST_INCOMPLETE "[more, which could not be listed; try again]"

enum event_kind {
	EVENT_METRICS,		/* values: enum metric */
	EVENT_SMALL_ALLOCATION, /* values of these three: enum sampled_value */
	EVENT_LARGE_ALLOCATION, /* on the heaps for large and for pinned objects */
	EVENT_THROW,
	EVENT_CENSUS,	   /* values: enum census_value. The census's types follow it. */
	EVENT_CENSUS_TYPE, /* the same values, for one type */
	EVENT_EXIT,	   /* values: enum exit_value */
	EVENT_AWAIT,	   /* values: enum request_value. The stack is a chain of async methods. */
	EVENT_REQUESTS,	   /* the same values. The stack has only an endpoint's label, if any. */
};
#define N_EVENT_KINDS (EVENT_REQUESTS + 1)

/* In an event, a total is what was added during the event's span, and a level holds at its end. */
enum metric {
	METRIC_GC_PAUSE_NS,
	METRIC_COLLECTIONS,
	METRIC_FULL_COLLECTIONS,
	METRIC_SMALL_BYTES,
	METRIC_LARGE_BYTES,
	METRIC_THROWS,
	METRIC_THROTTLED_NS,
	METRIC_QUOTA_PERIODS,
	METRIC_THROTTLED_PERIODS,
	METRIC_HEAP_BYTES,
	METRIC_POOL_THREADS,
	METRIC_POOL_BUSY_THREADS,
	METRIC_POOL_BLOCKED_THREADS,
	METRIC_QUEUED_WORK,
	METRIC_QUOTA_MILLICORES, /* this and the next are 0 if there is no limit */
	METRIC_MEMORY_LIMIT_BYTES,
	METRIC_CGROUP_BYTES, /* what counts against that limit */
	METRIC_RESIDENT_BYTES,
	METRIC_LOCK_WAIT_NS, /* by the samples */
	METRIC_REQUESTS,
	METRIC_REQUESTS_IN_FLIGHT,
};
#define N_METRICS (METRIC_REQUESTS_IN_FLIGHT + 1)

enum sampled_value {
	SAMPLED_WEIGHT,	 /* the bytes, or thousandths of throws, that the sample stands for */
	SAMPLED_BY_TICK, /* set if a timer took it, so that only its share of the weight counts */
};

/* A census samples the objects that have survived a collection, and all large ones. */
enum census_value {
	CENSUS_BYTES,
	CENSUS_SAMPLES,
	CENSUS_FULL_COLLECTIONS, /* since the process started; only in EVENT_CENSUS */
	CENSUS_FALL_BYTES,	 /* the most that they shrank since the last census; likewise */
};

/* The first three are totals. An EVENT_AWAIT has no starts. */
enum request_value {
	REQUEST_NS,	      /* in flight, or suspended in the chain */
	REQUEST_STARTS,	      /* in thousandths */
	REQUEST_ROUGH_STARTS, /* those of them whose endpoint is a guess, or that were never seen */
	REQUEST_SAMPLES,
	REQUEST_LISTED, /* how many there were at the span's end; only if all were listed then */
};
#define N_REQUEST_VALUES (REQUEST_LISTED + 1)

enum exit_value {
	EXIT_WAIT_STATUS, /* as from waitpid() */
	EXIT_CAUSE,
};

enum exit_cause {
	EXIT_CAUSE_UNKNOWN, /* nothing is known beyond the wait status */
	EXIT_CAUSE_OUT_OF_MEMORY,
	EXIT_CAUSE_STACK_OVERFLOW,
	EXIT_CAUSE_EXCEPTION,
};
#define N_EXIT_CAUSES (EXIT_CAUSE_EXCEPTION + 1)

/* Empty when zeroed. A value that is not known is 0. */
struct values {
	uint32_t known; /* a bit for each */
	uint64_t at[EVENT_MAX_VALUES];
};

static inline bool values_have(const struct values *values, unsigned index)
{
	return values->known >> index & 1;
}

static inline void values_set(struct values *values, unsigned index, uint64_t value)
{
	values->known |= UINT32_C(1) << index;
	values->at[index] = MIN(value, EVENT_VALUE_MAX);
}

static inline void values_remove(struct values *values, unsigned index)
{
	values->known &= ~(UINT32_C(1) << index);
	values->at[index] = 0;
}

static inline bool event_is_of_requests(enum event_kind kind)
{
	return kind == EVENT_AWAIT || kind == EVENT_REQUESTS;
}

/* As varints: the bits of `known`, then each known value. Reading leaves a failure in `in`. */
void values_write(struct buffer *out, const struct values *values);
void values_read(struct cursor *in, struct values *values);

/* Whether the value adds up over the event's span. */
bool event_value_is_total(enum event_kind kind, unsigned index);
/* Cuts an event's span to a range, and its totals in proportion. False if it lies outside. */
bool event_clip_span(enum event_kind kind, struct values *values, uint64_t *from, uint64_t *until,
		     uint64_t range_from, uint64_t range_until);
bool metric_is_total(enum metric metric);
/* For JSON: "gc_pause_ns". */
const char *metric_name(enum metric metric);
/* Adds the totals of a later span to `sum`, and takes over its levels. */
void metrics_add(struct values *sum, const struct values *later);

/* How a process ended. */
struct ending {
	uint32_t wait_status;
	enum exit_cause cause;
};

struct ending ending_of_values(const struct values *values);
/* False for status 0, and for a process that was asked to stop with SIGTERM, SIGINT or SIGHUP. */
bool ending_is_abnormal(struct ending ending);
/* For JSON: "exit", "signal", "out_of_memory", "stack_overflow" or "unhandled_exception". */
const char *ending_name(struct ending ending);

struct ending_text {
	char text[64];
};

/* "exited with status 3", "was killed by SIGKILL", "crashed with a stack overflow" */
struct ending_text ending_describe(struct ending ending);

/*
 * A label says something of a sample that is not its stack. It is a frame of kind FRAME_LABEL,
 * whose function has the key as its scope and the value as its name.
 */
#define LABEL_AWAITED_LOCK "awaits lock" /* the value is a number that stands for the lock */
#define LABEL_HELD_LOCK "holds lock"
#define LABEL_ENDPOINT "endpoint" /* "GET /orders/{id}" */
/*
 * In a trace, the value is the id of a stack of async methods, a space, and how many of the
 * sample's outermost frames that stack replaces. daemon/model/stack.h has the daemon's form.
 */
#define LABEL_ASYNC_CALLERS "async callers"
#define MAX_LABELS 16 /* of one sample */

struct label {
	const char *key, *value;
};

struct labels {
	unsigned count;
	struct label items[MAX_LABELS];
};
