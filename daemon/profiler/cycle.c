/*
 * The profiler's beat: look for long waits, drain the ring, and give each target's share to a
 * worker. The order matters. A wait that the look did not see has ended, so its record is in the
 * ring; a wait that it saw holds the target's timeline back until its stack is known.
 */
#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/timer.h"
#include "daemon/profiler/internal.h"

#define CYCLE_FOREGROUND_NS (80 * NS_PER_MS)
#define CYCLE_BACKGROUND_NS (200 * NS_PER_MS)
#define CYCLE_FREEABLE_CODE_NS (25 * NS_PER_MS)
/* How long a wait may hold its target's samples back before we fetch its stack. */
#define PATIENCE_FOREGROUND_NS (50 * NS_PER_MS)
#define PATIENCE_BACKGROUND_NS (500 * NS_PER_MS)
/* A tick's record is in the ring this long after its instant at the latest, bar a stalled host. */
#define TICK_MARGIN_NS (10 * NS_PER_MS)
#define URGENT_DRAIN_BYTES (512 << 10)
#define STALL_DEADLINE_NS (5 * NS_PER_SECOND)

static struct target *target_of_ticket(const struct profiler *profiler, uint32_t ticket)
{
	return profiler->by_entry[ticket % MAX_TARGETS];
}

static void note_wait(struct target *target, uint32_t index, const struct thread_slot *slot,
		      uint64_t now)
{
	struct batch *batch = &target->batch;
	uint64_t off_since_ns = __atomic_load_n(&slot->off_since_ns, __ATOMIC_ACQUIRE);
	batch->n_threads++;
	if (!off_since_ns || off_since_ns == slot->reported_since_ns)
		return;
	uint64_t from_ns = tick_after(off_since_ns, batch->period_ns);
	uint64_t patience =
		target->demand.foreground ? PATIENCE_FOREGROUND_NS : PATIENCE_BACKGROUND_NS;
	bool is_long = from_ns + patience <= now || off_since_ns == target->entry->wall_since_ns;
	if (is_long && ARRAY_RESERVE(batch->long_waits, batch->long_waits_capacity,
				     batch->n_long_waits + 1) >= 0)
		batch->long_waits[batch->n_long_waits++] =
			(struct long_wait){ index, slot->tid, slot->daemon_tid, off_since_ns };
	else
		batch->complete_until_ns = MIN(batch->complete_until_ns, from_ns);
}

static void look_for_waits(struct profiler *profiler, uint64_t now)
{
	const struct shared_tables *tables = capture_tables(profiler->capture);
	uint32_t n_slots = MIN(tables->n_slots_used, MAX_THREADS);
	for (uint32_t i = 0; profiler->demand.waits && i < n_slots; i++) {
		uint32_t ticket = tables->threads[i].wall_ticket;
		struct target *target = ticket ? target_of_ticket(profiler, ticket) : NULL;
		if (target && target->in_this_cycle && target->entry->wall_ticket == ticket)
			note_wait(target, i, &tables->threads[i], now);
	}
}

static void route_record(void *userdata, const struct record *record, size_t size)
{
	struct profiler *profiler = userdata;
	if (record->kind == RECORD_CANDIDATE) {
		discovery_consider(profiler->discovery, (pid_t)record->tid);
		return;
	}
	struct target *target = target_of_ticket(profiler, record->ticket);
	if (!target || target->entry->ticket != record->ticket)
		return;
	if (record->kind == RECORD_EXEC) {
		target_let_go(target, "called exec");
		return;
	}
	if (!target->demand.interval_ns)
		return;
	size_t size_before = target->inbox.size;
	bool whole = batch_append_record(&target->inbox, record, size);
	if (record->kind == RECORD_LOST)
		target_count_loss(target, LOSS_RING_FULL, 1);
	else if (!whole)
		target_count_loss(target, LOSS_BACKLOG, 1);
	if (target->inbox.size == size_before) {
		target->timeline.lost_until_ns = MAX(target->timeline.lost_until_ns, record->to_ns);
		subscriptions_count_lost(target, 1);
	}
}

static void collect_kernel_losses(struct target *target, uint64_t now)
{
	uint64_t n_dropped = target->entry->n_dropped - target->n_dropped_seen;
	uint64_t n_unfollowed = target->entry->n_unfollowed_waits - target->n_unfollowed_seen;
	target->n_dropped_seen += n_dropped;
	target->n_unfollowed_seen += n_unfollowed;
	if (n_dropped > 0) {
		target_count_loss(target, LOSS_RING_FULL, n_dropped);
		subscriptions_count_lost(target, n_dropped);
		target->timeline.lost_until_ns = now;
	}
	if (n_unfollowed > 0)
		target_count_loss(target, LOSS_THREAD_LIMIT, n_unfollowed);
}

static void add_observations(struct target *target)
{
	struct batch *batch = &target->batch;
	for (size_t i = 0; target->demand.interval_ns && i < batch->n_observations; i++) {
		const struct observation *seen = &batch->observations[i];
		int r = timeline_add(&target->timeline, seen);
		if (r == -ERANGE && seen->to_ns <= target->timeline.lost_until_ns)
			batch->counters.n_lost[LOSS_BACKLOG]++;
		else if (r == -ERANGE)
			batch->counters.n_lost[LOSS_CROWDED_SLOT]++;
		else if (r == -ENODATA)
			batch->counters.n_lost[LOSS_WAIT_STACK]++;
		else if (r < 0)
			batch->counters.n_lost[LOSS_THREAD_LIMIT]++;
	}
	target_count(target, &batch->counters);
}

static void run_batch(struct job *job)
{
	batch_run(&CONTAINER_OF(job, struct target, job)->batch);
}

static void finish_batch(struct job *job)
{
	_cleanup_(target_unrefp) struct target *target = target_take_job(job);
	struct profiler *profiler = target->profiler;
	struct batch *batch = &target->batch;
	if (target->status.state == TARGET_STALLED) {
		target->status.state = TARGET_READY;
		log_info("pid %d answers again", target->status.process.pid);
	}
	if (batch->enrol && batch->enrol_result < 0) {
		log_warning("the parked threads of pid %d cannot be listed: %s; trying again",
			    target->status.process.pid, strerror(-batch->enrol_result));
		target->must_enrol = target->demand.waits;
		batch->complete_until_ns = target->job_started_ns - TICK_MARGIN_NS;
	} else if (batch->enrol) {
		cycle_schedule(profiler, 0);
	}

	uint64_t started_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	uint64_t complete_until_ns = batch->complete_until_ns;
	profiler->cost_ns += batch->cost_ns;
	target->runs_freeable_code = batch->saw_freeable_code;
	if (target->entry)
		target->entry->static_tls_bytes = batch->static_tls_bytes;
	add_observations(target);
	batch_clear(batch);
	profiler->cost_ns += clock_read(CLOCK_THREAD_CPUTIME_ID) - started_ns;
	struct naming_queue answered = STAILQ_HEAD_INITIALIZER(answered);
	STAILQ_CONCAT(&answered, &batch->namings);
	subscriptions_deliver(target, complete_until_ns, &answered);
	cycle_answer_namings(target);
}

static void start_batch(struct target *target)
{
	struct batch *batch = &target->batch;
	struct buffer spare = batch->records;
	batch->records = target->inbox;
	target->inbox = spare;
	STAILQ_CONCAT(&batch->namings, &target->namings);
	batch->enrol = TAKE(target->must_enrol, false);
	if (batch->enrol)
		batch->complete_until_ns =
			MIN(batch->complete_until_ns, target->entry->wall_since_ns);

	if (batch_has_work(batch)) {
		target_submit(target, run_batch, finish_batch);
		return;
	}
	/* An idle target keeps no room for records. */
	buffer_deinit(&target->inbox);
	target->runs_freeable_code = false;
	batch_clear(batch);
	subscriptions_deliver(target, batch->complete_until_ns, NULL);
}

/* Its consumers go on without it, and see the time as lost. */
static void tend_busy_target(struct target *target, uint64_t now)
{
	bool overdue = now > target->job_started_ns + STALL_DEADLINE_NS;
	if (overdue && target->status.state == TARGET_READY) {
		target->status.state = TARGET_STALLED;
		log_warning("pid %d is set aside: reading its memory or files has hung for %d s; "
			    "check its mounts and swap",
			    target->status.process.pid, (int)(STALL_DEADLINE_NS / NS_PER_SECOND));
	}
	if (overdue) {
		target->timeline.lost_until_ns = now;
		target_count_loss(target, LOSS_BACKLOG,
				  batch_give_up_records(&target->inbox, &target->timeline));
	}
	subscriptions_deliver(target, overdue ? now - TICK_MARGIN_NS : 0, NULL);
}

static void govern(struct profiler *profiler, uint64_t now)
{
	struct governor *governor = &profiler->governor;
	unsigned skip = governor->skip;
	governor_update(governor, now, profiler_spent_ns(profiler));
	if (governor->skip == skip)
		return;
	if (skip == 1)
		log_warning(
			"sampling costs more than its budget of %.3g%% of the machine, so ticks "
			"are skipped; weights stay right, and `nettracectl status` shows the "
			"interval in force",
			governor->budget * 100);
	else if (governor->skip == 1)
		log_info("sampling is back at its full rate");
	profiler_apply_demand(profiler);
}

static bool has_dropped_notices(const struct profiler *profiler)
{
	return capture_tables(profiler->capture)->n_dropped_notices !=
	       profiler->n_dropped_notices_seen;
}

static void run_cycle(struct profiler *profiler)
{
	uint64_t now = clock_now(), started_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	struct target *target, *next;
	TAILQ_FOREACH(target, &profiler->targets, link) {
		target->in_this_cycle = target->announced && !target->job_running;
		if (target->in_this_cycle) {
			target->batch.complete_until_ns = now - TICK_MARGIN_NS;
			target->batch.period_ns = target->entry->period_ns;
		}
	}
	look_for_waits(profiler, now);
	capture_drain(profiler->capture, route_record, profiler);
	profiler->cost_ns += clock_read(CLOCK_THREAD_CPUTIME_ID) - started_ns;

	uint64_t delay_ns = profiler->demand.foreground ? CYCLE_FOREGROUND_NS : CYCLE_BACKGROUND_NS;
	for (target = TAILQ_FIRST(&profiler->targets); target; target = next) {
		next = TAILQ_NEXT(target, link);
		collect_kernel_losses(target, now);
		if (target->in_this_cycle)
			start_batch(target);
		else if (target->announced)
			tend_busy_target(target, now);
		if (target->runs_freeable_code)
			delay_ns = MIN(delay_ns, CYCLE_FREEABLE_CODE_NS);
		if (target->gone && !target->demand.any)
			target_retire(target);
	}

	if (has_dropped_notices(profiler)) {
		profiler->n_dropped_notices_seen =
			capture_tables(profiler->capture)->n_dropped_notices;
		discovery_scan(profiler->discovery);
	}
	if (profiler->demand.any) {
		govern(profiler, now);
		cycle_schedule(profiler, delay_ns);
	}
}

static int on_timer(sd_event_source *source, uint64_t time_us, void *userdata)
{
	run_cycle(userdata);
	return 0;
}

/* Any process on the host can cause a notice, so one starts no cycle and is no cost of sampling. */
static int on_ring(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	struct profiler *profiler = userdata;
	if (capture_drain(profiler->capture, route_record, profiler) > URGENT_DRAIN_BYTES ||
	    has_dropped_notices(profiler))
		cycle_schedule(profiler, 0);
	return 0;
}

void cycle_schedule(struct profiler *profiler, uint64_t delay_ns)
{
	timer_set_at_most(profiler->cycle_timer, delay_ns);
}

void cycle_answer_namings(struct target *target)
{
	if (STAILQ_EMPTY(&target->namings))
		return;
	if (target->entry)
		cycle_schedule(target->profiler, TICK_MARGIN_NS);
	else if (!target->job_running)
		start_batch(target);
}

int cycle_init(struct profiler *profiler)
{
	int r = timer_new(profiler->event, &profiler->cycle_timer, NS_PER_US, on_timer, profiler);
	if (r < 0)
		return r;
	/* Edge-triggered: the ring nearly always holds something, and says when that is urgent. */
	return sd_event_add_io(profiler->event, &profiler->ring_source,
			       capture_fd(profiler->capture), EPOLLIN | EPOLLET, on_ring, profiler);
}
