#include "cli/profile/causes.h"

#include "base/clock.h"
#include "cli/io/json.h"
#include "cli/profile/endpoints.h"
#include "cli/profile/modes.h"
#include "cli/profile/places.h"

#include <sys/wait.h>

#define MAX_INTERVALS 120

static json_t *time_of(const struct profile *profile, uint64_t ns)
{
	return json_moment(profile->facts.start_unix_ns + ns);
}

static json_t *subject_name(const struct profile_frame *subject)
{
	_cleanup_(buffer_deinit) struct buffer name = { 0 };
	if (subject)
		profile_append_subject(&name, subject);
	return json_text_or_null(buffer_string(&name));
}

static const char *amount_name(enum mode mode)
{
	static const char *const names[] = { "ns", "bytes", "count" };
	return names[mode_entry(mode)->unit];
}

static json_t *place_json(const struct profile *profile, const struct places *places,
			  const struct place *place, enum mode mode)
{
	const struct profile_frame *frame = place->frame ?: &(struct profile_frame){ .name = "" };
	const struct profile_thread *thread = place->thread;
	return json_pack("{sI sf so so so so so so so ss}", amount_name(mode),
			 (json_int_t)place->amount, "share",
			 (double)place->amount / (double)places->total, "type",
			 subject_name(place->subject), "method", json_text_or_null(frame->name),
			 "file", json_text_or_null(frame->line ? frame->file : ""), "line",
			 json_count_or_null(frame->line), "thread", json_text_or_null(thread->name),
			 "tid", json_count_or_null(thread->tid), "endpoint",
			 json_text_or_null(thread->endpoint ?: ""), "activity",
			 profile_activity_name(profile->states[place->state].activity));
}

static json_t *mode_json(const struct profile *profile, enum mode mode, unsigned by,
			 size_t max_places)
{
	_cleanup_(places_deinit) struct places places = { 0 };
	json_auto_t *list = json_array();
	int r = places_find(&places, profile, mode, by, NULL);
	for (size_t i = 0; i < MIN(places.count, max_places) && r == 0; i++)
		r = json_array_append_new(list,
					  place_json(profile, &places, &places.items[i], mode));
	return r < 0 ? NULL
		     : json_pack("{sI sI sb sO}", amount_name(mode), (json_int_t)places.total,
				 "samples", (json_int_t)profile->facts.n_samples[mode], "by_ticks",
				 profile->facts.is_by_ticks[mode], "places", list);
}

/* The server's collector has threads of its own, which a pause does not hold up. */
static json_t *held_threads_json(const struct profile *profile)
{
	_cleanup_(places_deinit) struct places places = { 0 };
	json_auto_t *list = json_array();
	int r = places_find(&places, profile, MODE_WALL, PLACE_BY_THREAD, profile_is_pause);
	for (size_t i = 0; i < places.count && json_array_size(list) < CAUSES_MAX_PLACES && r == 0;
	     i++)
		if (places.items[i].frame->kind == FRAME_MANAGED)
			r = json_array_append_new(
				list, place_json(profile, &places, &places.items[i], MODE_WALL));
	return r < 0 ? NULL : TAKE_PTR(list);
}

static json_t *deadlock_json(const struct profile *profile)
{
	const struct profile_facts *facts = &profile->facts;
	json_t *deadlock =
		mode_json(profile, MODE_DEADLOCKS, PLACE_BY_TID, PROFILE_MAX_DEADLOCK_LINKS);
	size_t i;
	json_t *place;
	json_array_foreach(json_object_get(deadlock, "places"), i, place)
		for (size_t k = 0; k < facts->n_deadlock_links; k++) {
			const struct deadlock_link *link = &facts->deadlock_links[k];
			if (link->waiter != field_count(place, "tid"))
				continue;
			json_object_set_new(place, "waits_for_tid", json_integer(link->holder));
			json_object_set_new(place, "since_time", time_of(profile, link->since_ns));
		}
	return deadlock;
}

static json_t *values_json(const struct values *values, bool with_totals)
{
	json_t *object = json_object();
	for (enum metric metric = 0; metric < N_METRICS; metric++)
		if (with_totals || !metric_is_total(metric))
			json_object_set_new(object, metric_name(metric),
					    values_have(values, metric)
						    ? json_integer(values->at[metric])
						    : json_null());
	return object;
}

static json_t *intervals_json(const struct profile *profile)
{
	_cleanup_(metrics_deinit) struct metrics metrics = { 0 };
	if (metrics_copy(&metrics, &profile->facts.metrics) < 0 ||
	    metrics_fit(&metrics, MAX(metrics.count * metrics.interval_ns, 1), MAX_INTERVALS) < 0)
		return NULL;
	json_t *list = json_array();
	for (uint64_t i = 0; i < metrics.count; i++) {
		if (!metrics.intervals[i].known)
			continue;
		json_t *interval = values_json(&metrics.intervals[i], true);
		json_object_set_new(interval, "from_time",
				    time_of(profile, i * metrics.interval_ns));
		json_object_set_new(interval, "until_time",
				    time_of(profile, (i + 1) * metrics.interval_ns));
		json_array_append_new(list, interval);
	}
	return list;
}

static json_t *exit_json(const struct profile *profile)
{
	const struct profile_facts *facts = &profile->facts;
	int status = (int)facts->ending.wait_status;
	if (facts->n_exits == 0)
		return json_null();
	return json_pack("{so ss so so sb ss sI sI}", "time", time_of(profile, facts->exit_ns),
			 "cause", ending_name(facts->ending), "status",
			 WIFEXITED(status) ? json_integer(WEXITSTATUS(status)) : json_null(),
			 "signal", WIFEXITED(status) ? json_null() : json_integer(WTERMSIG(status)),
			 "abnormal", ending_is_abnormal(facts->ending), "summary",
			 ending_describe(facts->ending).text, "exits", (json_int_t)facts->n_exits,
			 "abnormal_exits", (json_int_t)facts->n_abnormal_exits);
}

json_t *causes_describe(const struct profile *profile)
{
	const struct profile_facts *facts = &profile->facts;
	const unsigned typed = PLACE_BY_FRAME | PLACE_BY_SUBJECT,
		       owned = PLACE_BY_FRAME | PLACE_BY_THREAD;
	json_t *growth = mode_json(profile, MODE_GROWTH, PLACE_BY_SUBJECT, CAUSES_MAX_PLACES);
	json_object_set_new(growth, "untested", json_boolean(facts->is_growth_untested));
	json_object_set_new(growth, "too_short", json_boolean(facts->is_too_short_for_growth));
	return json_pack("{so sI sI sI so so so so so so so so so so so so so so}", "from_time",
			 time_of(profile, 0), "duration_ns", (json_int_t)facts->duration_ns,
			 "cpu_ns", (json_int_t)profile_mode_total(profile, MODE_CPU), "runnable_ns",
			 (json_int_t)profile_activity_ns(profile, ACTIVITY_RUNNABLE), "metrics",
			 values_json(&facts->metrics.whole, true), "peaks",
			 values_json(&facts->metrics.peaks, false), "held_by_gc",
			 held_threads_json(profile), "allocations",
			 mode_json(profile, MODE_ALLOCATIONS, typed, CAUSES_MAX_PLACES), "growth",
			 growth, "exceptions",
			 mode_json(profile, MODE_EXCEPTIONS, typed, CAUSES_MAX_PLACES), "locks",
			 mode_json(profile, MODE_LOCKS, owned, CAUSES_MAX_PLACES), "holders",
			 mode_json(profile, MODE_HOLDERS, owned, CAUSES_MAX_PLACES), "deadlocks",
			 deadlock_json(profile), "exit", exit_json(profile), "crash",
			 mode_json(profile, MODE_CRASH, typed, CAUSES_MAX_PLACES), "awaits",
			 mode_json(profile, MODE_AWAITS, typed, CAUSES_MAX_PLACES), "endpoints",
			 endpoints_describe(profile), "intervals", intervals_json(profile));
}
