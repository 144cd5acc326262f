#include "daemon/profiler/causes.h"

#define BYTES_PER_HIT 102400.0
#define MIN_CLAIMED_BYTES 8192.0 /* in a second */
/* With less, few samples fall late in a collection. Short collections would need many traps. */
#define MIN_CLAIMED_PAUSE_SHARE 0.1
#define MAX_CLAIMED_COLLECTIONS 400 /* in a second */
#define WORKER_NAME ".NET TP Worker"
#define WORKER_DISPATCHER "System.Threading.ThreadPoolWorkQueue"

void causes_stop(struct causes *causes, struct capture *capture, struct captured_target *captured)
{
	causes->cycle_ns = causes->is_resting = causes->wants_looks = 0;
	if (!causes->meter.read_ns)
		return;
	causes->meter = (struct meter){ 0 };
	capture_withdraw_claims(capture, captured_target_id(captured));
}

static enum breakpoint_use use_of(const struct site *site)
{
	return site->kind == RECORD_THROW ? BREAKPOINT_FOR_THROWS : BREAKPOINT_FOR_ALLOCATIONS;
}

void causes_prepare(struct causes *causes, struct batch *batch, struct publisher *publisher,
		    struct captured_target *captured, bool is_for_cycle)
{
	struct inspector *inspector = &batch->observer.inspector;
	uint64_t now = clock_now();
	batch->is_metered = captured && publisher->demand.interval_ns;
	if (!batch->is_metered)
		return;
	if (is_for_cycle && TAKE(causes->has_exited, false))
		batch->exit = captured_target_exit(captured);
	causes->is_span_forced = is_for_cycle && TAKE(publisher->wants_metrics, false);
	if (is_for_cycle) {
		batch->look = (struct look_order){
			.since_ns = causes->cycle_ns ?: publisher->timeline.period_since_ns,
			.is_first = !causes->cycle_ns,
			.lists_all = publisher_order_listing(publisher),
		};
		batch->look.may_rest = publisher->demand.waits && !publisher->demand.has_session &&
				       !causes->is_span_forced && !batch->look.lists_all;
		causes->cycle_ns = now;
		batch->must_look = causes->wants_looks ||
				   (causes->is_resting &&
				    (now >= causes->next_look_ns || !batch->look.may_rest));
	}
	/* Threads that wait for a lock send nothing, but their time adds up. */
	bool is_active = batch_has_work(batch) || publisher->timeline.n_lock_waiters > 0;
	batch->closes_span = causes->is_span_forced || meter_is_overdue(&causes->meter, now) ||
			     (is_active && meter_wants_levels(&causes->meter, now));
	if (!is_active && !batch->closes_span)
		meter_note_idle(&causes->meter, now);

	bool has_breakpoint[N_BREAKPOINTS] = { 0 };
	for (size_t i = 0; i < inspector->n_sites; i++)
		has_breakpoint[use_of(&inspector->sites[i])] =
			capture_has_breakpoint(batch->source.capture, use_of(&inspector->sites[i]));
	for (enum breakpoint_use use = 0; use < N_BREAKPOINTS; use++)
		causes->status->by_ticks[use] = inspector->lacks_breakpoint[use] =
			inspector->collector.memory && !has_breakpoint[use];
}

static void count_blocked_worker(void *userdata, const struct sample *thread)
{
	if (thread->activity != ACTIVITY_BLOCKED || !thread->stack || !thread->thread_name ||
	    strcmp(thread->thread_name, WORKER_NAME) != 0)
		return;
	/* A worker that has no work waits outside the dispatcher. */
	for (uint32_t i = thread->stack->n_frames; i-- > 0;)
		if (!strcmp(thread->stack->frames[i]->function->scope, WORKER_DISPATCHER)) {
			++*(uint64_t *)userdata;
			return;
		}
}

/* The pool knows only of the waits that it is told about, so the samples count them. */
static void count_blocked_workers(const struct publisher *publisher, struct values *reading)
{
	if (!values_have(reading, METRIC_POOL_BUSY_THREADS) || !publisher->demand.waits)
		return;
	uint64_t n_busy = reading->at[METRIC_POOL_BUSY_THREADS], n_blocked = 0;
	if (n_busy > 0)
		timeline_visit_threads(&publisher->timeline, count_blocked_worker, &n_blocked);
	values_set(reading, METRIC_POOL_BLOCKED_THREADS, MIN(n_blocked, n_busy));
}

static void claim_sites(const struct causes *causes, const struct batch *batch, uint32_t target_id)
{
	const struct inspector *inspector = &batch->observer.inspector;
	const double *rates = causes->meter.rates;
	bool is_active =
		rates[METRIC_SMALL_BYTES] + rates[METRIC_LARGE_BYTES] >= MIN_CLAIMED_BYTES ||
		batch->observer.counters.cpu_ns[SAMPLE_TYPE_MANAGED] > 0;
	for (size_t i = 0; i < inspector->n_sites; i++) {
		struct claim claim = { target_id, inspector->sites[i],
				       .rate = rates[METRIC_THROWS] };
		bool is_wanted = is_active || claim.rate >= 1 || !causes->meter.closed_ns;
		if (claim.site.kind == SITE_COLLECTION) {
			claim.rate = rates[METRIC_COLLECTIONS];
			is_wanted = causes->wants_looks &&
				    requests_can_be_noted(inspector->requests) &&
				    claim.rate <= MAX_CLAIMED_COLLECTIONS &&
				    rates[METRIC_GC_PAUSE_NS] >=
					    MIN_CLAIMED_PAUSE_SHARE * NS_PER_SECOND;
		} else if (claim.site.kind != RECORD_THROW) {
			double bytes = rates[claim.site.kind == RECORD_SMALL_ALLOCATION
						     ? METRIC_SMALL_BYTES
						     : METRIC_LARGE_BYTES];
			claim.rate = bytes / BYTES_PER_HIT;
			/* Each throw allocates, and one storm should not be paid for twice. */
			claim.storm_rate = rates[METRIC_THROWS];
			is_wanted = bytes >= MIN_CLAIMED_BYTES;
		}
		if (is_wanted)
			capture_claim(batch->source.capture, use_of(&claim.site), &claim);
	}
}

static void publish(void *publisher, const struct event *event)
{
	publisher_add_event(publisher, event);
}

void causes_publish(struct causes *causes, struct batch *batch, struct publisher *publisher,
		    struct captured_target *captured)
{
	struct inspector *inspector = &batch->observer.inspector;
	_cleanup_(event_list_deinit) struct event_list events =
		TAKE(inspector->events, (struct event_list){ 0 });
	if (!batch->is_metered || !captured || !publisher->demand.interval_ns)
		return;
	for (size_t i = 0; i < events.count; i++)
		publisher_add_event(publisher, &events.items[i]);

	__u64 watches[MAX_WATCHED_LOCKS];
	lock_table_list_watches(&inspector->locks, 0, watches);
	captured_target_watch_locks(captured, watches);
	if (inspector->requests) {
		captured_target_set_request_probe(captured, &inspector->requests->probe);
		causes->is_resting = inspector->requests->is_resting;
		causes->looked_ns = inspector->requests->looked_ns;
		causes->next_look_ns = inspector->requests->next_look_ns;
	}
	causes->wants_looks = requests_want_looks(inspector->requests, batch->read_ns);
	captured_target_read_limits(captured, &batch->reading);
	count_blocked_workers(publisher, &batch->reading);
	if (publisher->demand.waits && inspector->runtime->kind->find_awaited_lock)
		values_set(&batch->reading, METRIC_LOCK_WAIT_NS, publisher->timeline.lock_wait_ns);
	meter_add(&causes->meter, &batch->reading, batch->exit.time_ns ?: batch->read_ns,
		  &causes->status->metrics);
	claim_sites(causes, batch, captured_target_id(captured));
	if (batch->closes_span)
		meter_close(&causes->meter, causes->is_span_forced,
			    &(struct event_sink){ publish, publisher });
}
