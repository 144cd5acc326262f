#include "daemon/profiler/pipeline.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "daemon/profiler/resampler.h"

/* How long a wait may hold its target's samples back before its stack is read from outside. */
#define LONG_WAIT_FOREGROUND_NS (50 * NS_PER_MS)
#define LONG_WAIT_BACKGROUND_NS (500 * NS_PER_MS)
/* The longest that a tick's record takes to reach the ring, unless the host stalls. */
#define TICK_MARGIN_NS (10 * NS_PER_MS)
/* A target's first samples fill its caches, and the ticks' rate has little effect on that. */
#define WARM_UP_NS (20 * NS_PER_MS)
/* Full caches take over 1 MB, and all targets are new at once when the daemon starts. */
#define MANY_TARGETS 32

void pipeline_init(struct pipeline *pipeline, const struct publisher_hooks *hooks,
		   struct payer payer, struct sample_counters *counters,
		   struct cause_status *causes, struct pipeline_totals *totals)
{
	*pipeline = (struct pipeline){
		.inbox.memory = { .payer = payer, .resource = RESOURCE_MEMORY },
		.batch.inbox.memory = { .payer = payer, .resource = RESOURCE_MEMORY },
		.batch.stack_copies.memory = { .payer = payer, .resource = RESOURCE_MEMORY },
		.causes.status = causes,
		.counters = counters,
		.totals = totals,
		.warm_up_ns = WARM_UP_NS,
	};
	STAILQ_INIT(&pipeline->batch.namings);
	lanes_init(&pipeline->batch.lanes, payer);
	publisher_init(&pipeline->publisher, hooks, payer);
}

void pipeline_deinit(struct pipeline *pipeline)
{
	publisher_deinit(&pipeline->publisher);
	inbox_deinit(&pipeline->inbox);
	batch_deinit(&pipeline->batch);
	free(pipeline->reported_waits);
}

void pipeline_set_source(struct pipeline *pipeline, const struct thread_source *source,
			 struct unwinder *unwinder)
{
	pipeline->batch.source = *source;
	if (!TAKE(pipeline->batch.observer.unwinder, unwinder))
		inspector_init(&pipeline->batch.observer.inspector, unwinder,
			       capture_target_table(source->capture),
			       captured_target_id(pipeline->captured));
	captured_target_set_probe(pipeline->captured, &source->probe);
}

uint64_t pipeline_set_rate(struct pipeline *pipeline, uint64_t timer_interval_ns,
			   bool can_follow_waits)
{
	const struct demand *demand = &pipeline->publisher.demand;
	bool waits = demand->waits && can_follow_waits;
	uint64_t now = clock_now();
	/* The period is a whole number of timer ticks, so that waits and ticks share one grid. */
	uint64_t stride = demand->interval_ns ? MAX(demand->interval_ns / timer_interval_ns, 1) : 0;
	if (!waits) {
		captured_target_ignore_waits(pipeline->captured);
		pipeline->waits_since_ns = 0;
		pipeline->must_follow_threads = false;
	}
	if (!pipeline->period_ns)
		captured_target_restart_deltas(pipeline->captured);
	if (!stride) {
		inbox_deinit(&pipeline->inbox);
		causes_stop(&pipeline->causes, pipeline->batch.source.capture, pipeline->captured);
	}
	pipeline->period_ns = stride * grid_period(timer_interval_ns);
	captured_target_set_period(pipeline->captured, pipeline->period_ns);
	timeline_set_period(&pipeline->publisher.timeline, pipeline->period_ns, now);
	if (waits && !pipeline->waits_since_ns) {
		/* Waits count from the last tick, so that a waiting thread has a state at once. */
		pipeline->waits_since_ns = now - MIN(pipeline->period_ns, now - 1);
		captured_target_follow_waits(pipeline->captured, pipeline->waits_since_ns);
		pipeline->must_follow_threads = true;
	}
	return stride * timer_interval_ns;
}

static void count_loss(struct pipeline *pipeline, enum loss loss, uint64_t count)
{
	static const char *const causes[N_LOSSES] = {
		[LOSS_RING_FULL] =
			"the daemon did not drain the kernel's ring in time; give it more "
			"CPU, or use a longer interval",
		[LOSS_BACKLOG] =
			"unwinding has fallen behind, or its user's share of max-memory is "
			"used up; use a longer interval",
		[LOSS_THREAD_LIMIT] =
			"its user's targets have more threads than can be followed, so "
			"some waits show as [off-cpu]; exclude a target",
	};
	if (count > 0 && pipeline->counters->n_lost[loss] == 0 && causes[loss])
		log_warning("samples of pid %d were lost: %s", pipeline->batch.source.pid,
			    causes[loss]);
	if (count > 0 && loss == LOSS_BACKLOG && pipeline->captured)
		captured_target_restart_deltas(pipeline->captured);
	pipeline->counters->n_lost[loss] += count;
	pipeline->totals->counters.n_lost[loss] += count;
}

void pipeline_add_record(struct pipeline *pipeline, const struct record *record, size_t size)
{
	if (!pipeline->period_ns)
		return;
	enum inbox_result result = inbox_add(&pipeline->inbox, record, size);
	if (RECORD_IS_EVENT(record->kind))
		return; /* the exact totals make up for a sampled event that is lost */
	if (record->kind == RECORD_LOST)
		count_loss(pipeline, LOSS_RING_FULL, 1);
	else if (result != INBOX_KEPT)
		count_loss(pipeline, LOSS_BACKLOG, 1);
	if (result == INBOX_DROPPED)
		publisher_count_lost(&pipeline->publisher, 1, record->to_ns);
}

void pipeline_collect_kernel_losses(struct pipeline *pipeline, uint64_t now_ns)
{
	struct kernel_losses losses = captured_target_take_losses(pipeline->captured);
	count_loss(pipeline, LOSS_RING_FULL, losses.n_dropped_records);
	count_loss(pipeline, LOSS_THREAD_LIMIT, losses.n_unfollowed_waits);
	if (losses.n_dropped_records > 0)
		publisher_count_lost(&pipeline->publisher, losses.n_dropped_records, now_ns);
}

void pipeline_begin_cycle(struct pipeline *pipeline, uint64_t now_ns)
{
	/* Every record from before the last cycle has been unwound. */
	stack_copies_expire(&pipeline->batch.stack_copies, TAKE(pipeline->cycle_ns, now_ns));
	pipeline->batch.complete_until_ns = now_ns - TICK_MARGIN_NS;
	pipeline->batch.period_ns = pipeline->period_ns;
}

void pipeline_note_thread(struct pipeline *pipeline, const struct open_wait *wait, bool is_reported)
{
	struct batch *batch = &pipeline->batch;
	struct long_waits *waits = &batch->long_waits;
	waits->n_threads++;
	if (is_reported) {
		if (ARRAY_RESERVE(pipeline->reported_waits, pipeline->reported_capacity,
				  pipeline->n_reported_waits + 1) >= 0)
			pipeline->reported_waits[pipeline->n_reported_waits++] = *wait;
		return;
	}
	uint64_t from_ns = tick_after(wait->since_ns, batch->period_ns);
	uint64_t long_ns = pipeline->publisher.demand.foreground ? LONG_WAIT_FOREGROUND_NS
								 : LONG_WAIT_BACKGROUND_NS;
	bool is_long = from_ns + long_ns <= pipeline->cycle_ns ||
		       wait->since_ns == pipeline->waits_since_ns;
	if (is_long && ARRAY_RESERVE(waits->waits, waits->capacity, waits->n_waits + 1) >= 0)
		waits->waits[waits->n_waits++] = *wait;
	else
		batch->complete_until_ns = MIN(batch->complete_until_ns, from_ns);
}

static void add_wakeup(void *userdata, uint32_t tid, uint64_t woken_ns)
{
	struct pipeline *pipeline = userdata;
	const struct record record = { .kind = RECORD_WOKEN,
				       .tid = tid,
				       .period_ns = pipeline->period_ns,
				       .from_ns = tick_after(woken_ns, pipeline->period_ns),
				       .to_ns = STILL_WAITING };
	pipeline_add_record(pipeline, &record, sizeof(record));
}

void pipeline_find_wakeups(struct pipeline *pipeline)
{
	if (pipeline->n_reported_waits > 0)
		thread_reader_find_wakeups(capture_thread_reader(pipeline->batch.source.capture),
					   pipeline->reported_waits,
					   TAKE(pipeline->n_reported_waits, 0), add_wakeup,
					   pipeline);
}

static void fill_batch(struct pipeline *pipeline)
{
	struct batch *batch = &pipeline->batch;
	batch->inbox = TAKE(pipeline->inbox, batch->inbox);
	STAILQ_CONCAT(&batch->namings, &pipeline->publisher.namings);
	/* A session has too many samples to read afresh, and an ended target cannot be read. */
	batch->saves_memory = pipeline->totals->n_targets > MANY_TARGETS && pipeline->captured &&
			      !pipeline->publisher.demand.foreground;
}

bool pipeline_end_cycle(struct pipeline *pipeline)
{
	struct batch *batch = &pipeline->batch;
	fill_batch(pipeline);
	batch->follow_threads = TAKE(pipeline->must_follow_threads, false);
	if (batch->follow_threads)
		batch->complete_until_ns = MIN(batch->complete_until_ns, pipeline->waits_since_ns);
	causes_prepare(&pipeline->causes, batch, &pipeline->publisher, pipeline->captured, true);
	if (batch_has_work(batch))
		return true;

	/* An idle target keeps no room for records. */
	inbox_deinit(&pipeline->inbox);
	observer_deinit(&batch->observer);
	lanes_deinit(&batch->lanes);
	if (!pipeline->period_ns)
		stack_copies_deinit(&batch->stack_copies);
	pipeline->runs_freeable_code = false;
	uint64_t complete_until_ns = batch->complete_until_ns;
	batch_clear(batch);
	publisher_deliver(&pipeline->publisher, complete_until_ns, NULL);
	return false;
}

bool pipeline_start_early_batch(struct pipeline *pipeline)
{
	/* After capture has ended there are no more cycles, but names can still be asked for. */
	bool has_late_namings = !pipeline->captured &&
				!STAILQ_EMPTY(&pipeline->publisher.namings) &&
				pipeline->publisher.n_subscriptions > 0;
	if (!pipeline->inbox.has_new_code && !has_late_namings)
		return false;
	fill_batch(pipeline);
	causes_prepare(&pipeline->causes, &pipeline->batch, &pipeline->publisher,
		       pipeline->captured, false);
	return true;
}

static void publish_observations(struct pipeline *pipeline)
{
	struct observer *observer = &pipeline->batch.observer;
	uint64_t *n_lost = observer->counters.n_lost;
	count_loss(pipeline, LOSS_BACKLOG, TAKE(n_lost[LOSS_BACKLOG], 0));
	for (size_t i = 0; pipeline->publisher.demand.interval_ns && i < observer->n_observations;
	     i++) {
		const struct observation *observation = &observer->observations[i];
		int r = publisher_add(&pipeline->publisher, observation);
		if (r == -EDQUOT)
			count_loss(pipeline, LOSS_BACKLOG, 1);
		else if (r == -ERANGE &&
			 observation->to_ns <= pipeline->publisher.timeline.lost_until_ns)
			n_lost[LOSS_BACKLOG]++;
		else if (r == -ERANGE)
			n_lost[LOSS_CROWDED_SLOT]++;
		else if (r == -ENODATA)
			n_lost[LOSS_WAIT_STACK]++;
		else if (r < 0)
			n_lost[LOSS_THREAD_LIMIT]++;
	}
	for (enum sample_type type = 0; type < N_SAMPLE_TYPES; type++)
		observer->counters.cpu_ns[type] +=
			TAKE(pipeline->publisher.timeline.switch_ns[type], 0);
	sample_counters_add(pipeline->counters, &observer->counters);
	sample_counters_add(&pipeline->totals->counters, &observer->counters);
}

static void count_time(struct pipeline *pipeline, uint64_t cost_ns, uint64_t upkeep_ns)
{
	uint64_t warm_up_ns = MIN(cost_ns, pipeline->warm_up_ns);
	pipeline->warm_up_ns -= warm_up_ns;
	pipeline->totals->cost_ns += cost_ns - warm_up_ns;
	pipeline->totals->warm_up_ns += warm_up_ns;
	pipeline->totals->upkeep_ns += upkeep_ns;
}

void pipeline_finish_batch(struct pipeline *pipeline)
{
	struct batch *batch = &pipeline->batch;
	struct publisher *publisher = &pipeline->publisher;
	if (batch->follow_threads && batch->follow_result < 0) {
		log_warning("the waiting threads of pid %d cannot be listed: %s; trying again",
			    batch->source.pid, strerror(-batch->follow_result));
		pipeline->must_follow_threads = publisher->demand.waits;
		batch->complete_until_ns = pipeline->cycle_ns - TICK_MARGIN_NS;
	} else if (batch->follow_threads) {
		publisher->hooks->wants_delivery(publisher, 0);
	}
	pipeline->runs_freeable_code = batch->saw_freeable_code;
	if (batch->saw_new_code)
		pipeline->new_code_ns = clock_now();
	if (pipeline->captured)
		captured_target_set_static_tls(pipeline->captured, batch->static_tls_bytes);

	uint64_t started_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	uint64_t complete_until_ns = batch->complete_until_ns;
	publish_observations(pipeline);
	uint64_t published_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	causes_publish(&pipeline->causes, batch, publisher, pipeline->captured);
	count_time(pipeline, batch->cost_ns + published_ns - started_ns,
		   batch->upkeep_ns + clock_read(CLOCK_THREAD_CPUTIME_ID) - published_ns);
	batch_clear(batch);

	struct naming_queue answered = STAILQ_HEAD_INITIALIZER(answered);
	STAILQ_CONCAT(&answered, &batch->namings);
	publisher_deliver(publisher, complete_until_ns, &answered);
}

void pipeline_skip_to(struct pipeline *pipeline, uint64_t now_ns)
{
	publisher_count_lost(&pipeline->publisher, 0, now_ns);
	size_t offset = 0, size;
	for (const struct record *record;
	     (record = inbox_next(&pipeline->inbox, &offset, &size));) {
		if (RECORD_IS_EVENT(record->kind) || record->kind == RECORD_WOKEN)
			continue;
		struct observation observation = observation_of_record(record);
		observation.type = SAMPLE_TYPE_EXTERNAL;
		if (observation.activity != ACTIVITY_ENDED)
			observation.activity = ACTIVITY_LOST;
		publisher_add(&pipeline->publisher, &observation);
		count_loss(pipeline, LOSS_BACKLOG, size > sizeof(*record));
	}
	inbox_deinit(&pipeline->inbox);
	publisher_deliver(&pipeline->publisher, now_ns - TICK_MARGIN_NS, NULL);
}
