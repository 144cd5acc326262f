#include "daemon/profiler/timeline.h"

#include "base/array.h"
#include "bpf/tick.h"
#include "daemon/profiler/switch_debt.h"
#include "proto/event.h"

#include <string.h>

/* A thread that changes CPU can be sampled twice in one slot, and then not in the next. */
#define MAX_SLOTS_CARRIED 2
/* The most that one observation adds: two markers and a switch, and the two parts of a wait. */
#define MAX_CHANGES_PER_OBSERVATION 5
/* A wait knows where its thread switched, so a sample pays only what no wait has come to pay. */
#define MIN_SLOTS_OWED_BY_SAMPLE 8
#define NEVER UINT64_MAX

struct timeline_thread {
	struct sample settled; /* ACTIVITY_ENDED until its first change is given out */
	uint32_t n_held;
	const char *name;

	uint64_t period_ns;
	uint64_t last_change_ns;
	uint64_t running_until_ns;
	uint64_t expires_ns; /* when its last observation runs out; on `expiring` unless NEVER */
	LIST_ENTRY(timeline_thread) link;
	struct stack *open_wait;
	enum sample_type open_wait_type;
	struct switch_debt debt;
};

struct timeline_change {
	struct sample sample;
	uint64_t order; /* of two changes at one time, the later one holds */
	struct timeline_thread *thread;
};

static void set_expiry(struct timeline *timeline, struct timeline_thread *thread, uint64_t time_ns)
{
	if (thread->expires_ns == NEVER && time_ns != NEVER)
		LIST_INSERT_HEAD(&timeline->expiring, thread, link);
	else if (thread->expires_ns != NEVER && time_ns == NEVER)
		LIST_REMOVE(thread, link);
	thread->expires_ns = time_ns;
}

static void thread_free(struct timeline_thread *thread)
{
	stack_unref(thread->settled.stack);
	stack_unref(thread->open_wait);
	free(thread);
}

void timeline_reset(struct timeline *timeline, uint64_t time_ns)
{
	for (size_t i = 0; i < timeline->n_changes; i++)
		stack_unref(timeline->changes[i].sample.stack);
	free(timeline->changes);
	MAP_FOREACH(entry, &timeline->threads)
		thread_free(entry->pointer);
	map_deinit(&timeline->threads);
	*timeline = (struct timeline){ .settled_ns = time_ns };
}

static size_t count_frames(const struct stack *stack)
{
	return stack ? stack->n_frames : 0;
}

size_t timeline_bytes(const struct timeline *timeline)
{
	return timeline->n_frames * sizeof(struct frame *) +
	       timeline->changes_capacity * sizeof(struct timeline_change) +
	       timeline->threads.count * sizeof(struct timeline_thread) +
	       timeline->threads.capacity * sizeof(struct map_entry);
}

static int find_thread(struct timeline *timeline, uint32_t tid, struct timeline_thread **out)
{
	*out = map_get_pointer(&timeline->threads, tid);
	if (*out)
		return 0;
	if (timeline->threads.count >= TIMELINE_MAX_THREADS)
		return -ENOSPC;
	_cleanup_free_ struct timeline_thread *thread = calloc(1, sizeof(*thread));
	if (!thread || map_put_pointer(&timeline->threads, tid, thread) < 0)
		return -ENOMEM;
	thread->settled = (struct sample){ .tid = tid, .activity = ACTIVITY_ENDED };
	thread->expires_ns = NEVER;
	*out = TAKE_PTR(thread);
	return 0;
}

static int make_room(struct timeline *timeline)
{
	return ARRAY_RESERVE(timeline->changes, timeline->changes_capacity,
			     timeline->n_changes + MAX_CHANGES_PER_OBSERVATION);
}

static uint64_t earliest_change(const struct timeline *timeline,
				const struct timeline_thread *thread)
{
	return MAX(timeline->settled_ns, thread->last_change_ns);
}

static void hold(struct timeline *timeline, struct timeline_thread *thread, struct sample sample)
{
	sample.tid = thread->settled.tid;
	sample.thread_name = thread->name;
	sample.time_ns = MAX(sample.time_ns, earliest_change(timeline, thread));
	timeline->n_frames += count_frames(stack_ref(sample.stack));
	timeline->changes[timeline->n_changes++] =
		(struct timeline_change){ sample, timeline->n_changes_ever++, thread };
	thread->last_change_ns = sample.time_ns;
	thread->n_held++;
}

void timeline_set_period(struct timeline *timeline, uint64_t period_ns, uint64_t now_ns)
{
	if (TAKE(timeline->period_ns, period_ns) != period_ns)
		timeline->period_since_ns = now_ns;
}

/*
 * When the period changes, the timers restart at the new grid's first instant and so first fire at
 * its second. A thread's last known state is taken to hold until then.
 */
static void bridge_grid_change(const struct timeline *timeline, struct timeline_thread *thread)
{
	uint64_t period_ns = timeline->period_ns, since_ns = timeline->period_since_ns;
	if (period_ns && thread->period_ns != period_ns && thread->expires_ns > since_ns)
		thread->expires_ns =
			MAX(thread->expires_ns, tick_after(since_ns, period_ns) + period_ns);
}

/* Adds [off-cpu] or [lost] for the slots before `time_ns` that no observation covers. */
static void expire(struct timeline *timeline, struct timeline_thread *thread, uint64_t time_ns)
{
	while (thread->expires_ns < time_ns) {
		bool lost = thread->expires_ns < timeline->lost_until_ns;
		hold(timeline, thread,
		     (struct sample){ .time_ns = thread->expires_ns,
				      .type = SAMPLE_TYPE_EXTERNAL,
				      .activity = lost ? ACTIVITY_LOST : ACTIVITY_OFF_CPU });
		set_expiry(timeline, thread, lost ? timeline->lost_until_ns : NEVER);
	}
}

static int add_running(struct timeline *timeline, struct timeline_thread *thread,
		       const struct observation *observation)
{
	uint64_t from = MAX(observation->from_ns, thread->running_until_ns);
	uint64_t to = from + observation->period_ns;
	if (from > observation->from_ns + MAX_SLOTS_CARRIED * observation->period_ns ||
	    to <= timeline->settled_ns)
		return -ERANGE;
	expire(timeline, thread, from);
	hold(timeline, thread,
	     (struct sample){ .time_ns = from,
			      .type = observation->type,
			      .activity = observation->activity,
			      .stack = observation->stack });
	thread->running_until_ns = to;
	switch_debt_count_sample(&thread->debt, observation->period_ns);
	set_expiry(timeline, thread, to);
	return 0;
}

static void add_switch(struct timeline *timeline, struct timeline_thread *thread,
		       const struct observation *slot)
{
	if (add_running(timeline, thread, slot) == 0)
		timeline->switch_ns[slot->type] += slot->period_ns;
}

/* A switch that no wait has paid for has no stack. It takes the slot after the sample, if free. */
static void add_switch_after(struct timeline *timeline, struct timeline_thread *thread,
			     const struct observation *sample)
{
	if (thread->running_until_ns != sample->to_ns ||
	    !switch_debt_take_slot(&thread->debt, sample->period_ns, MIN_SLOTS_OWED_BY_SAMPLE))
		return;
	const struct frame *frame = frame_marker(MARKER_CONTEXT_SWITCH);
	_cleanup_(stack_unrefp) struct stack *stack = stack_new(&frame, 1);
	struct observation slot = *sample;
	slot.type = SAMPLE_TYPE_EXTERNAL;
	slot.stack = stack;
	if (stack)
		add_switch(timeline, thread, &slot);
}

/* Counts the first slot of a wait as running, in the very call that switches. */
static void add_switch_within(struct timeline *timeline, struct timeline_thread *thread,
			      const struct observation *wait)
{
	if (wait->activity == ACTIVITY_BLOCKED && wait->stack && wait->to_ns != STILL_WAITING &&
	    thread->running_until_ns <= wait->from_ns &&
	    switch_debt_take_slot(&thread->debt, wait->period_ns, 1)) {
		struct observation slot = *wait;
		slot.activity = ACTIVITY_RUNNING;
		add_switch(timeline, thread, &slot);
	}
}

static int add_wait(struct timeline *timeline, struct timeline_thread *thread,
		    const struct observation *observation)
{
	struct sample wait = { .type = observation->type,
			       .activity = observation->activity,
			       .stack = observation->stack };
	_cleanup_(stack_unrefp) struct stack *unknown = NULL;
	if (!wait.stack && observation->activity == ACTIVITY_BLOCKED && thread->open_wait) {
		wait.stack = thread->open_wait;
		wait.type = thread->open_wait_type;
	} else if (!wait.stack && observation->activity == ACTIVITY_BLOCKED) {
		const struct frame *frame = frame_marker(MARKER_UNKNOWN);
		wait.stack = unknown = stack_new(&frame, 1);
		if (!unknown)
			return -ENOMEM;
	}

	/* Timers are a few microseconds apart, so a wait may reach one slot past either end. */
	uint64_t from = MAX(observation->from_ns, thread->running_until_ns);
	if (thread->expires_ns < from && thread->expires_ns + observation->period_ns >= from)
		from = thread->expires_ns;
	if (from >= observation->to_ns) {
		set_expiry(timeline, thread, from);
		return 0;
	}
	expire(timeline, thread, from);
	wait.time_ns = from;
	hold(timeline, thread, wait);
	if (observation->activity == ACTIVITY_BLOCKED &&
	    observation->runnable_ns < observation->to_ns) {
		wait.time_ns = MAX(from, observation->runnable_ns);
		wait.activity = ACTIVITY_RUNNABLE;
		hold(timeline, thread, wait);
	}
	bool stretches =
		observation->activity == ACTIVITY_BLOCKED && observation->to_ns != STILL_WAITING;
	set_expiry(timeline, thread, observation->to_ns + (stretches ? observation->period_ns : 0));
	return unknown ? -ENODATA : 0;
}

static int add_end(struct timeline *timeline, struct timeline_thread *thread,
		   const struct observation *observation)
{
	uint64_t time_ns = MAX(observation->from_ns, thread->running_until_ns);
	expire(timeline, thread, time_ns);
	hold(timeline, thread,
	     (struct sample){ .time_ns = time_ns,
			      .type = SAMPLE_TYPE_EXTERNAL,
			      .activity = ACTIVITY_ENDED });
	thread->name = NULL;
	set_expiry(timeline, thread, NEVER);
	return 0;
}

int timeline_add(struct timeline *timeline, const struct observation *observation)
{
	struct timeline_thread *thread;
	int r = make_room(timeline);
	if (r >= 0)
		r = find_thread(timeline, observation->tid, &thread);
	if (r < 0)
		return r;

	thread->name = observation->thread_name ?: thread->name;

	/* An observation on a new grid need not wait for the end of a slot of the old one. */
	bridge_grid_change(timeline, thread);
	if (TAKE(thread->period_ns, observation->period_ns) != observation->period_ns) {
		thread->running_until_ns = 0;
		thread->debt = (struct switch_debt){ 0 };
	}
	/* Lost time is accounted for, and an id that returns is another thread's. */
	if (observation->activity == ACTIVITY_LOST || observation->activity == ACTIVITY_ENDED ||
	    observation->from_ns < timeline->lost_until_ns)
		thread->debt = (struct switch_debt){ 0 };
	switch_debt_update(&thread->debt, observation->account, observation->period_ns);

	if (observation->activity == ACTIVITY_RUNNING) {
		r = add_running(timeline, thread, observation);
		add_switch_after(timeline, thread, observation);
	} else if (observation->activity == ACTIVITY_ENDED) {
		r = add_end(timeline, thread, observation);
	} else {
		add_switch_within(timeline, thread, observation);
		r = add_wait(timeline, thread, observation);
	}

	if (observation->to_ns == STILL_WAITING && !observation->stack)
		return r;
	stack_unref(thread->open_wait);
	thread->open_wait =
		observation->to_ns == STILL_WAITING ? stack_ref(observation->stack) : NULL;
	thread->open_wait_type = observation->type;
	return r;
}

static int compare_changes(const void *left, const void *right)
{
	const struct timeline_change *a = left, *b = right;
	if (a->sample.time_ns != b->sample.time_ns)
		return a->sample.time_ns < b->sample.time_ns ? -1 : 1;
	return a->order < b->order ? -1 : 1;
}

static bool awaits_lock(const struct sample *sample)
{
	const struct function *leaf = sample->stack && sample->stack->n_frames
					      ? sample->stack->frames[0]->function
					      : NULL;
	return leaf && leaf->kind == FRAME_LABEL && !strcmp(leaf->scope, LABEL_AWAITED_LOCK);
}

static void count_lock_waits(struct timeline *timeline, uint64_t until_ns)
{
	uint64_t from_ns = TAKE(timeline->lock_waits_until_ns, until_ns);
	timeline->lock_wait_ns += timeline->n_lock_waiters * (until_ns - from_ns);
}

void timeline_advance(struct timeline *timeline, uint64_t time_ns, timeline_visitor *visit,
		      void *userdata)
{
	if (time_ns <= timeline->settled_ns)
		return;
	for (struct timeline_thread *next, *thread = LIST_FIRST(&timeline->expiring); thread;
	     thread = next) {
		next = LIST_NEXT(thread, link);
		bridge_grid_change(timeline, thread);
		if (make_room(timeline) >= 0)
			expire(timeline, thread, time_ns);
	}
	timeline->settled_ns = time_ns;
	if (timeline->n_changes == 0)
		return count_lock_waits(timeline, time_ns);

	qsort(timeline->changes, timeline->n_changes, sizeof(*timeline->changes), compare_changes);
	struct timeline_change *change = timeline->changes, *end = change + timeline->n_changes;
	for (; change < end && change->sample.time_ns < time_ns; change++) {
		struct timeline_thread *thread = change->thread;
		visit(userdata, &change->sample);
		count_lock_waits(timeline, change->sample.time_ns);
		timeline->n_lock_waiters +=
			awaits_lock(&change->sample) - awaits_lock(&thread->settled);
		timeline->n_frames -= count_frames(thread->settled.stack);
		stack_unref(thread->settled.stack);
		thread->settled = change->sample;
		if (--thread->n_held == 0 && thread->settled.activity == ACTIVITY_ENDED) {
			set_expiry(timeline, thread, NEVER);
			map_remove(&timeline->threads, thread->settled.tid);
			thread_free(thread);
		}
	}
	count_lock_waits(timeline, time_ns);
	timeline->n_changes = (size_t)(end - change);
	memmove(timeline->changes, change, timeline->n_changes * sizeof(*change));
}

void timeline_visit_threads(const struct timeline *timeline, timeline_visitor *visit,
			    void *userdata)
{
	MAP_FOREACH(entry, &timeline->threads) {
		const struct timeline_thread *thread = entry->pointer;
		if (thread->settled.activity != ACTIVITY_ENDED)
			visit(userdata, &thread->settled);
	}
}
