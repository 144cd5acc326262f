#include "daemon/profiler/cycle.h"

#include "base/timer.h"

/* This much in the ring at once is not left in the inboxes until the next cycle. */
#define URGENT_DRAIN_BYTES (512 << 10)

static void note_thread(void *owner, const struct open_wait *wait, bool is_reported)
{
	struct target *target = owner;
	if (target->is_in_cycle)
		pipeline_note_thread(&target->pipeline, wait, is_reported);
}

static void route_record(void *userdata, const struct record *record, size_t size)
{
	struct cycle *cycle = userdata;
	if (record->kind == RECORD_CANDIDATE) {
		discovery_consider(cycle->discovery, (pid_t)record->tid);
		return;
	}
	struct target *target =
		target_table_find_owner(capture_target_table(cycle->targets->capture), record);
	if (target && record->kind == RECORD_EXEC)
		target_let_go(target, "called exec");
	else if (target)
		pipeline_add_record(&target->pipeline, record, size);
}

static size_t drain_ring(struct cycle *cycle)
{
	size_t size = capture_drain(cycle->targets->capture, route_record, cycle);
	if (capture_take_missed_processes(cycle->targets->capture))
		discovery_scan_soon(cycle->discovery);
	return size;
}

static void count_targets(struct target_set *set)
{
	unsigned n_targets = 0, n_looked_at = 0;
	struct target *target;
	TAILQ_FOREACH(target, &set->targets, link) {
		n_targets++;
		n_looked_at += target->pipeline.causes.wants_looks;
	}
	set->totals.n_targets = n_targets;
	set->totals.looked_at_per_cpu = (double)n_looked_at / capture_count_cpus(set->capture);
}

static int run_cycle(sd_event_source *source, uint64_t time_us, void *userdata)
{
	struct cycle *cycle = userdata;
	struct target_set *set = cycle->targets;
	const struct demand *demand = &cycle->rate->demand;
	uint64_t now = clock_now(), started_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	struct target *target, *next;
	count_targets(set);
	TAILQ_FOREACH(target, &set->targets, link)
		target_begin_cycle(target, now);
	if (demand->waits)
		target_table_scan_threads(capture_target_table(set->capture), note_thread);
	TAILQ_FOREACH(target, &set->targets, link)
		pipeline_find_wakeups(&target->pipeline);
	uint64_t scanned_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	drain_ring(cycle);
	set->totals.upkeep_ns += scanned_ns - started_ns;
	set->totals.cost_ns += clock_read(CLOCK_THREAD_CPUTIME_ID) - scanned_ns;

	uint64_t due_ns = UINT64_MAX;
	for (target = TAILQ_FIRST(&set->targets); target; target = next) {
		next = TAILQ_NEXT(target, link);
		target_end_cycle(target, now);
		if (target->pipeline.publisher.demand.any)
			due_ns = MIN(due_ns, target->due_ns);
		if (target->gone && !target->pipeline.publisher.demand.any)
			target_set_remove(target);
	}
	if (demand->any)
		rate_control_govern(cycle->rate);
	if (due_ns != UINT64_MAX)
		cycle_schedule(cycle, clock_until(due_ns));
	return 0;
}

/* Any process on the host can make the ring wake the daemon, so a wake-up alone starts no cycle. */
static int on_ring(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	struct cycle *cycle = userdata;
	size_t kept_bytes = drain_ring(cycle) > URGENT_DRAIN_BYTES ? 0 : INBOX_URGENT_BYTES;
	struct target *target;
	TAILQ_FOREACH(target, &cycle->targets->targets, link)
		if (target->pipeline.inbox.records.size > kept_bytes)
			target_request_cycle(target, 0);
		else
			target_start_urgent_job(target);
	return 0;
}

void cycle_schedule(struct cycle *cycle, uint64_t delay_ns)
{
	timer_set_at_most(cycle->timer, delay_ns);
}

int cycle_init(struct cycle *cycle, struct target_set *targets, struct rate_control *rate,
	       struct discovery *discovery)
{
	*cycle = (struct cycle){ .targets = targets, .rate = rate, .discovery = discovery };
	int r = timer_new(targets->event, &cycle->timer, NS_PER_US, run_cycle, cycle);
	if (r < 0)
		return r;
	/* Edge-triggered: the ring is seldom empty, and only its explicit wake-ups matter. */
	return sd_event_add_io(targets->event, &cycle->ring_source, capture_fd(targets->capture),
			       EPOLLIN | EPOLLET, on_ring, cycle);
}

void cycle_deinit(struct cycle *cycle)
{
	sd_event_source_disable_unref(cycle->ring_source);
	sd_event_source_disable_unref(cycle->timer);
}
