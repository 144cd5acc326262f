/* The text of causes.h. docs/usage.md gives the thresholds. */
#include "base/clock.h"
#include "base/text.h"
#include "cli/io/json.h"
#include "cli/io/moment.h"
#include "cli/profile/causes.h"
#include "cli/profile/endpoints.h"
#include "cli/profile/modes.h"
#include "cli/profile/places.h"

#define HEADING "%-11s"
#define HEADING_COLUMNS 11
#define MAX_LISTED 3
#define MIN_LISTED_SHARE 0.05
/* What is below these is not worth a line. Shares are of the trace's length. */
#define MIN_SHARE 0.01
#define MIN_BYTES_PER_SECOND (1 << 20)
#define MIN_THROWS_PER_SECOND 1
#define MIN_RUNNABLE_SHARE 0.25
#define MIN_MEMORY_SHARE 0.8 /* of the limit */

static double seconds_of(const json_t *causes)
{
	return MAX(field_number(causes, "duration_ns"), 1) / NS_PER_SECOND;
}

static double share_of(const json_t *causes, const char *path)
{
	return field_number(causes, path) / NS_PER_SECOND / seconds_of(causes);
}

#define duration_at(object, path) units_duration(field_count(object, path)).text
#define size_at(object, path) units_size(field_count(object, path)).text
#define count_at(object, path) ((uintmax_t)field_count(object, path))
#define moment_at(object, path) moment_format(field_time(object, path)).text

static void append_thread(struct buffer *out, const json_t *place)
{
	if (!field(place, "thread")) {
		buffer_printf(out, "thread %ju", count_at(place, "tid"));
		return;
	}
	buffer_u8(out, '"');
	text_append_printable(out, field_text(place, "thread"));
	buffer_u8(out, '"');
}

/* "Shop.Row in Shop.Export.Rows at Export.cs:41" */
static void append_place(struct buffer *out, const json_t *place)
{
	const char *type = field_text(place, "type");
	text_append_printable(out, strcmp(type, "unknown") ? type : "an unknown type");
	buffer_puts(out, *type && field(place, "method") ? " in " : "");
	place_append(out, place);
}

static void append_places(struct buffer *out, const json_t *section, const char *thread_words)
{
	size_t i;
	json_t *place;
	json_array_foreach(field(section, "places"), i, place) {
		if (i == MAX_LISTED || field_number(place, "share") < MIN_LISTED_SHARE)
			break;
		buffer_printf(out, HEADING "%3.0f%% ", "", 100 * field_number(place, "share"));
		if (thread_words && field(place, "tid")) {
			buffer_puts(out, thread_words);
			append_thread(out, place);
			buffer_puts(out, " in ");
		}
		append_place(out, place);
		if (thread_words && *thread_words && field(place, "tid"))
			buffer_printf(out, ", %s", field_text(place, "activity"));
		buffer_u8(out, '\n');
	}
}

static void append_sample_count(struct buffer *out, const json_t *section)
{
	uintmax_t n_samples = count_at(section, "samples");
	buffer_printf(out, "; shares from %ju sample%s%s\n", n_samples, n_samples == 1 ? "" : "s",
		      json_is_true(field(section, "by_ticks")) ? ", by timer ticks, which are rough"
							       : "");
}

static void append_estimate(struct buffer *out, const json_t *section)
{
	append_sample_count(out, section);
	append_places(out, section, NULL);
}

static void print_gc(struct buffer *out, const json_t *causes)
{
	if (share_of(causes, "metrics.gc_pause_ns") < MIN_SHARE)
		return;
	buffer_printf(out,
		      HEADING "paused %s (%.0f%% of the time) in %ju collections, %ju of them full",
		      "GC", duration_at(causes, "metrics.gc_pause_ns"),
		      100 * MIN(share_of(causes, "metrics.gc_pause_ns"), 1),
		      count_at(causes, "metrics.collections"),
		      count_at(causes, "metrics.full_collections"));
	if (field(causes, "peaks.heap_bytes"))
		buffer_printf(out, "; heap up to %s", size_at(causes, "peaks.heap_bytes"));
	size_t i;
	json_t *item, *worst = NULL;
	json_array_foreach(field(causes, "intervals"), i, item)
		if (field_count(item, "gc_pause_ns") > field_count(worst, "gc_pause_ns"))
			worst = item;
	buffer_printf(out, "\n" HEADING "most from %s: %s in %.0f s", "",
		      moment_at(worst, "from_time"), duration_at(worst, "gc_pause_ns"),
		      field_number(worst, "until_time") - field_number(worst, "from_time"));
	json_array_foreach(field(causes, "held_by_gc"), i, item) {
		if (i == MAX_LISTED)
			break;
		buffer_puts(out, i ? ", " : "; it held ");
		append_thread(out, item);
		buffer_printf(out, " for %s", duration_at(item, "ns"));
	}
	buffer_u8(out, '\n');
}

static void print_heap(struct buffer *out, const json_t *causes)
{
	const json_t *allocations = field(causes, "allocations"), *growth = field(causes, "growth");
	double rate = field_number(allocations, "bytes") / seconds_of(causes);
	if (rate >= MIN_BYTES_PER_SECOND) {
		buffer_printf(out, HEADING "%s, or %s a second", "Allocated",
			      size_at(allocations, "bytes"),
			      units_size((uint64_t)MIN(rate, EVENT_VALUE_MAX)).text);
		append_estimate(out, allocations);
	}
	if (field_count(growth, "bytes") == 0) {
		if (json_is_true(field(growth, "too_short")))
			buffer_printf(out, HEADING "unknown: the heap grew, but %s\n", "Growth",
				      "finding a leak takes a longer range");
		return;
	}
	buffer_printf(out, HEADING "about %s, %s", "Growth", size_at(growth, "bytes"),
		      json_is_true(field(growth, "untested"))
			      ? "which no full collection has yet had a chance to free"
			      : "which a full collection did not free");
	append_estimate(out, growth);
}

static void print_exceptions(struct buffer *out, const json_t *causes)
{
	const json_t *exceptions = field(causes, "exceptions");
	double rate = field_number(exceptions, "count") / seconds_of(causes);
	if (rate < MIN_THROWS_PER_SECOND)
		return;
	buffer_printf(out, HEADING "%ju, or %.0f a second", "Thrown", count_at(exceptions, "count"),
		      rate);
	append_estimate(out, exceptions);
}

static void print_locks(struct buffer *out, const json_t *causes)
{
	if (share_of(causes, "locks.ns") < MIN_SHARE)
		return;
	buffer_printf(out, HEADING "threads waited %s in all", "Locks",
		      duration_at(causes, "locks.ns"));
	append_sample_count(out, field(causes, "locks"));
	append_places(out, field(causes, "locks"), "");
	append_places(out, field(causes, "holders"), "held by ");
}

void causes_print_deadlock(struct buffer *out, const json_t *causes)
{
	const json_t *places = field(causes, "deadlocks.places");
	if (json_array_size(places) > 0)
		buffer_printf(out, HEADING "these threads wait for each other\n", "Deadlock");
	size_t i;
	json_t *place;
	json_array_foreach(places, i, place) {
		buffer_printf(out, HEADING, "");
		append_thread(out, place);
		if (field(place, "thread"))
			buffer_printf(out, " (%ju)", count_at(place, "tid"));
		buffer_printf(out, " waits for %ju in ", count_at(place, "waits_for_tid"));
		append_place(out, place);
		buffer_u8(out, '\n');
	}
}

static void print_pool(struct buffer *out, const json_t *causes)
{
	const json_t *peaks = field(causes, "peaks");
	if (field_count(peaks, "queued_work") <= field_count(peaks, "pool_threads") &&
	    field_count(peaks, "pool_blocked_threads") * 2 <= field_count(peaks, "pool_threads"))
		return;
	buffer_printf(out, HEADING "up to %ju threads", "Pool", count_at(peaks, "pool_threads"));
	if (field(peaks, "pool_blocked_threads"))
		buffer_printf(out, ", %ju of them blocked",
			      count_at(peaks, "pool_blocked_threads"));
	if (field(peaks, "queued_work"))
		buffer_printf(out, ", and %ju work items queued", count_at(peaks, "queued_work"));
	buffer_u8(out, '\n');
}

static void print_limits(struct buffer *out, const json_t *causes)
{
	const json_t *metrics = field(causes, "metrics");
	if (share_of(causes, "metrics.throttled_ns") >= MIN_SHARE)
		buffer_printf(
			out,
			HEADING "for %s, in %ju of %ju periods, by the cgroup's quota of %g CPUs\n",
			"Throttled", duration_at(metrics, "throttled_ns"),
			count_at(metrics, "throttled_periods"), count_at(metrics, "quota_periods"),
			field_number(causes, "peaks.quota_millicores") / 1000);
	else if (share_of(causes, "runnable_ns") >= MIN_RUNNABLE_SHARE &&
		 field(metrics, "throttled_ns"))
		buffer_printf(out,
			      HEADING
			      "threads waited %s for a CPU and ran for %s; no quota held them "
			      "back\n",
			      "Busy host", duration_at(causes, "runnable_ns"),
			      duration_at(causes, "cpu_ns"));

	double limit = field_number(metrics, "memory_limit_bytes");
	bool is_full =
		field_number(causes, "peaks.resident_bytes") >= MIN_MEMORY_SHARE * limit / 2 &&
		field_number(causes, "peaks.cgroup_bytes") >= MIN_MEMORY_SHARE * limit;
	if (limit > 0 && (is_full || !strcmp(field_text(causes, "exit.cause"), "out_of_memory")))
		buffer_printf(
			out, HEADING "up to %s resident, and %s in the cgroup, whose limit is %s\n",
			"Memory", size_at(causes, "peaks.resident_bytes"),
			size_at(causes, "peaks.cgroup_bytes"),
			size_at(metrics, "memory_limit_bytes"));
}

static void print_requests(struct buffer *out, const json_t *causes)
{
	const json_t *endpoints = field(causes, "endpoints");
	if (json_array_size(endpoints) > 0) {
		buffer_printf(out, HEADING "about %ju; each endpoint's figures are estimates\n",
			      "Requests", count_at(causes, "metrics.requests"));
		endpoints_print(out, endpoints, HEADING_COLUMNS);
	}
	/* Work outside requests awaits nearly all the time, so that alone is no news. */
	double ns = 0;
	size_t i;
	json_t *endpoint;
	json_array_foreach(endpoints, i, endpoint)
		ns += field_number(endpoint, "awaiting_ns");
	if (ns / NS_PER_SECOND / seconds_of(causes) < MIN_SHARE)
		return;
	buffer_printf(out, HEADING "%s in all", "Awaited", duration_at(causes, "awaits.ns"));
	append_estimate(out, field(causes, "awaits"));
}

static void print_exit(struct buffer *out, const json_t *causes)
{
	const json_t *exit = field(causes, "exit");
	if (!json_is_true(field(exit, "abnormal")))
		return;
	buffer_printf(out, HEADING "%s at %s", "Exit", field_text(exit, "summary"),
		      moment_at(exit, "time"));
	if (field_count(exit, "exits") > 1)
		buffer_printf(out, "; %ju of %ju ends were abnormal",
			      count_at(exit, "abnormal_exits"), count_at(exit, "exits"));
	buffer_u8(out, '\n');
	append_places(out, field(causes, "crash"), NULL);
}

void causes_print(struct buffer *out, const json_t *causes)
{
	print_exit(out, causes);
	causes_print_deadlock(out, causes);
	print_gc(out, causes);
	print_heap(out, causes);
	print_exceptions(out, causes);
	print_locks(out, causes);
	print_pool(out, causes);
	print_limits(out, causes);
	print_requests(out, causes);
}
