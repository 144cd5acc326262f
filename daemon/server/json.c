#include "daemon/server/json.h"

#include "base/clock.h"
#include "base/text.h"

#include <sys/wait.h>

json_t *json_text(const char *untrusted)
{
	if (!untrusted || !*untrusted)
		return json_null();
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	text_append_valid(&text, untrusted);
	return json_string(buffer_string(&text));
}

json_t *json_time(uint64_t unix_ns)
{
	return unix_ns ? json_real((double)unix_ns / NS_PER_SECOND) : json_null();
}

json_t *json_nonzero(uint64_t value)
{
	return value ? json_integer((json_int_t)value) : json_null();
}

json_t *json_counters(const struct sample_counters *counters)
{
	json_t *stack_ends = json_object(), *lost = json_object();
	for (enum unwind_stop stop = 0; stop < N_UNWIND_STOPS; stop++)
		json_object_set_new(stack_ends, unwind_stop_name(stop),
				    json_integer(counters->n_stops[stop]));
	for (enum loss loss = 0; loss < N_LOSSES; loss++)
		json_object_set_new(lost, loss_name(loss), json_integer(counters->n_lost[loss]));
	return JSON_OBJECT(
		{ "samples", json_integer(counters->n_samples) },
		{ "unreadable_modes", json_integer(counters->n_unreadable_types) },
		{ "samples_with_unknown_frames", json_integer(counters->n_with_unknown_frames) },
		{ "stack_ends", stack_ends }, { "lost", lost },
		{ "cpu_ns",
		  JSON_OBJECT({ "managed", json_integer(counters->cpu_ns[SAMPLE_TYPE_MANAGED]) },
			      { "external", json_integer(counters->cpu_ns[SAMPLE_TYPE_EXTERNAL]) },
			      { "error", json_integer(counters->cpu_ns[SAMPLE_TYPE_ERROR]) }) });
}

json_t *json_metrics(const struct values *metrics)
{
	json_t *object = json_object();
	for (enum metric metric = 0; metric < N_METRICS; metric++)
		json_object_set_new(object, metric_name(metric),
				    values_have(metrics, metric) ? json_integer(metrics->at[metric])
								 : json_null());
	return object;
}

static json_t *json_sampler(const struct cause_status *causes, enum breakpoint_use use,
			    enum metric total)
{
	return !values_have(&causes->metrics, total) ? json_null()
	       : causes->by_ticks[use]		     ? json_string("ticks")
						     : json_string("breakpoint");
}

json_t *json_samplers(const struct cause_status *causes)
{
	return JSON_OBJECT(
		{ "allocations",
		  json_sampler(causes, BREAKPOINT_FOR_ALLOCATIONS, METRIC_SMALL_BYTES) },
		{ "exceptions", json_sampler(causes, BREAKPOINT_FOR_THROWS, METRIC_THROWS) });
}

json_t *json_ending(struct ending ending, uint64_t unix_ns)
{
	int status = (int)ending.wait_status;
	return JSON_OBJECT(
		{ "time", json_time(unix_ns) }, { "cause", json_string(ending_name(ending)) },
		{ "status", WIFEXITED(status) ? json_integer(WEXITSTATUS(status)) : json_null() },
		{ "signal", WIFEXITED(status) ? json_null() : json_integer(WTERMSIG(status)) },
		{ "abnormal", json_boolean(ending_is_abnormal(ending)) },
		{ "summary", json_string(ending_describe(ending).text) });
}

const char *target_state_name(enum target_state state)
{
	static const char *const names[] = {
		[TARGET_STARTING] = "starting",
		[TARGET_READY] = "ready",
		[TARGET_STALLED] = "stalled",
		[TARGET_UNSUPPORTED] = "unsupported",
	};
	return names[state];
}

json_t *json_from_members(const struct json_member *members)
{
	json_t *object = json_object();
	bool failed = false;
	for (; members->key; members++)
		failed |= json_object_set_new(object, members->key, members->value) < 0;
	if (failed)
		json_decref(TAKE_PTR(object));
	return object;
}
