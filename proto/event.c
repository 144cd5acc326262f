#include "proto/event.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

/* Shells, and .NET's own handlers, exit with this plus the number of a signal. */
#define STATUS_OF_SIGNALS 128

_Static_assert(N_METRICS <= EVENT_MAX_VALUES, "an event holds every metric");

static const struct {
	const char *name;
	bool is_total;
} metrics[N_METRICS] = {
	[METRIC_GC_PAUSE_NS] = { "gc_pause_ns", true },
	[METRIC_COLLECTIONS] = { "collections", true },
	[METRIC_FULL_COLLECTIONS] = { "full_collections", true },
	[METRIC_SMALL_BYTES] = { "small_allocated_bytes", true },
	[METRIC_LARGE_BYTES] = { "large_allocated_bytes", true },
	[METRIC_THROWS] = { "throws", true },
	[METRIC_THROTTLED_NS] = { "throttled_ns", true },
	[METRIC_QUOTA_PERIODS] = { "quota_periods", true },
	[METRIC_THROTTLED_PERIODS] = { "throttled_periods", true },
	[METRIC_HEAP_BYTES] = { "heap_bytes", false },
	[METRIC_POOL_THREADS] = { "pool_threads", false },
	[METRIC_POOL_BUSY_THREADS] = { "pool_busy_threads", false },
	[METRIC_POOL_BLOCKED_THREADS] = { "pool_blocked_threads", false },
	[METRIC_QUEUED_WORK] = { "queued_work", false },
	[METRIC_QUOTA_MILLICORES] = { "quota_millicores", false },
	[METRIC_MEMORY_LIMIT_BYTES] = { "memory_limit_bytes", false },
	[METRIC_CGROUP_BYTES] = { "cgroup_bytes", false },
	[METRIC_RESIDENT_BYTES] = { "resident_bytes", false },
	[METRIC_LOCK_WAIT_NS] = { "lock_wait_ns", true },
	[METRIC_REQUESTS] = { "requests", true },
	[METRIC_REQUESTS_IN_FLIGHT] = { "requests_in_flight", false },
};

void values_write(struct buffer *out, const struct values *values)
{
	buffer_varint(out, values->known);
	for (unsigned i = 0; i < EVENT_MAX_VALUES; i++)
		if (values_have(values, i))
			buffer_varint(out, values->at[i]);
}

void values_read(struct cursor *in, struct values *values)
{
	*values = (struct values){ .known = (uint32_t)cursor_varint(in) };
	for (unsigned i = 0; i < EVENT_MAX_VALUES; i++) {
		values->at[i] = values_have(values, i) ? cursor_varint(in) : 0;
		if (values->at[i] > EVENT_VALUE_MAX)
			cursor_fail(in);
	}
}

bool metric_is_total(enum metric metric)
{
	return metric < N_METRICS && metrics[metric].is_total;
}

bool event_value_is_total(enum event_kind kind, unsigned index)
{
	if (event_is_of_requests(kind))
		return index <= REQUEST_ROUGH_STARTS;
	return kind == EVENT_METRICS && metric_is_total(index);
}

bool event_clip_span(enum event_kind kind, struct values *values, uint64_t *from, uint64_t *until,
		     uint64_t range_from, uint64_t range_until)
{
	uint64_t length = *until - *from;
	uint64_t first = MAX(range_from, *from), end = MIN(range_until, *until);
	if (first > end || (first == end && length > 0))
		return false;
	*from = first;
	*until = end;
	for (unsigned i = 0; i < EVENT_MAX_VALUES && end - first < length; i++) {
		unsigned __int128 total = values->at[i];
		if (event_value_is_total(kind, i))
			values->at[i] = (total * (end - first) + length / 2) / length;
	}
	return true;
}

const char *metric_name(enum metric metric)
{
	return metrics[metric].name;
}

void metrics_add(struct values *sum, const struct values *later)
{
	for (enum metric metric = 0; metric < N_METRICS; metric++)
		if (values_have(later, metric))
			values_set(sum, metric,
				   later->at[metric] +
					   (metric_is_total(metric) ? sum->at[metric] : 0));
}

struct ending ending_of_values(const struct values *values)
{
	uint64_t cause = values->at[EXIT_CAUSE];
	return (struct ending){ (uint16_t)values->at[EXIT_WAIT_STATUS],
				cause < N_EXIT_CAUSES ? cause : EXIT_CAUSE_UNKNOWN };
}

bool ending_is_abnormal(struct ending ending)
{
	int status = (int)ending.wait_status;
	int signal = WIFEXITED(status) ? WEXITSTATUS(status) - STATUS_OF_SIGNALS : WTERMSIG(status);
	return status != 0 && signal != SIGTERM && signal != SIGINT && signal != SIGHUP;
}

const char *ending_name(struct ending ending)
{
	static const char *const names[N_EXIT_CAUSES] = {
		[EXIT_CAUSE_OUT_OF_MEMORY] = "out_of_memory",
		[EXIT_CAUSE_STACK_OVERFLOW] = "stack_overflow",
		[EXIT_CAUSE_EXCEPTION] = "unhandled_exception",
	};
	return names[ending.cause] ?: WIFEXITED((int)ending.wait_status) ? "exit" : "signal";
}

struct ending_text ending_describe(struct ending ending)
{
	static const char *const texts[N_EXIT_CAUSES] = {
		[EXIT_CAUSE_OUT_OF_MEMORY] = "was killed by the OOM killer",
		[EXIT_CAUSE_STACK_OVERFLOW] = "crashed with a stack overflow",
		[EXIT_CAUSE_EXCEPTION] = "crashed with an unhandled exception",
	};
	struct ending_text out;
	int status = (int)ending.wait_status;
	const char *signal = sigabbrev_np(WTERMSIG(status));
	if (texts[ending.cause])
		snprintf(out.text, sizeof(out.text), "%s", texts[ending.cause]);
	else if (WIFEXITED(status))
		snprintf(out.text, sizeof(out.text), "exited with status %d", WEXITSTATUS(status));
	else if (signal)
		snprintf(out.text, sizeof(out.text), "was killed by SIG%s", signal);
	else
		snprintf(out.text, sizeof(out.text), "was killed by signal %d", WTERMSIG(status));
	return out;
}
