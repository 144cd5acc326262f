#include "base/clock.h"
#include "base/log.h"
#include "daemon/profiler/internal.h"

DEFINE_CLEANUP(struct profiler *, profiler_free)

int profiler_new(struct profiler **out, sd_event *event, struct workers *workers,
		 struct ledger *ledger, struct capture *capture, struct native_cache *natives,
		 const struct profiler_listener *listener)
{
	_cleanup_(profiler_freep) struct profiler *profiler = calloc(1, sizeof(*profiler));
	if (!profiler)
		return -ENOMEM;
	profiler->event = event;
	profiler->workers = workers;
	profiler->ledger = ledger;
	profiler->capture = capture;
	profiler->natives = natives;
	profiler->listener = *listener;
	profiler->governor.skip = 1;
	TAILQ_INIT(&profiler->targets);
	int r = discovery_new(&profiler->discovery, profiler);
	if (r >= 0)
		r = cycle_init(profiler);
	if (r < 0)
		return r;
	*out = TAKE_PTR(profiler);
	return 0;
}

void profiler_free(struct profiler *profiler)
{
	while (!TAILQ_EMPTY(&profiler->targets))
		target_retire(TAILQ_FIRST(&profiler->targets));
	if (profiler->discovery)
		discovery_free(profiler->discovery);
	sd_event_source_disable_unref(profiler->ring_source);
	sd_event_source_disable_unref(profiler->cycle_timer);
	free(profiler);
}

void profiler_configure(struct profiler *profiler, const struct profiler_settings *settings)
{
	profiler->settings = settings;
	profiler_apply_demand(profiler);
	discovery_scan(profiler->discovery);
}

void profiler_shut_down(struct profiler *profiler)
{
	profiler->settings = NULL;
	struct target *target;
	TAILQ_FOREACH(target, &profiler->targets, link)
		target_let_go(target, NULL);
}

uint64_t profiler_spent_ns(const struct profiler *profiler)
{
	struct capture_status capture;
	capture_read_status(profiler->capture, &capture);
	return (capture.cost_ns + profiler->cost_ns) /
	       MAX(capture.n_cpus_sampled + capture.n_cpus_unsampled, 1);
}

static struct demand gather_demand(struct profiler *profiler)
{
	struct demand all = { 0 };
	struct target *target;
	TAILQ_FOREACH(target, &profiler->targets, link) {
		struct demand demand = subscriptions_demand(target);
		/* Nothing was observed while nobody listened. */
		if (demand.any != target->demand.any ||
		    !demand.interval_ns != !target->demand.interval_ns) {
			timeline_reset(&target->timeline, clock_now() - 1);
			buffer_deinit(&target->inbox);
		}
		if (target->gone && !demand.any)
			cycle_schedule(profiler, 0);
		target->demand = demand;
		all.any |= demand.any;
		all.has_session |= demand.has_session;
		all.foreground |= demand.foreground;
		all.waits |= demand.waits;
		if (demand.interval_ns)
			all.interval_ns = MIN(all.interval_ns ?: UINT64_MAX, demand.interval_ns);
	}
	return all;
}

/* A whole number of timer ticks, so that the target's waits and its ticks lie on one grid. */
static void set_target_rate(struct target *target, uint64_t timer_interval_ns)
{
	struct target_entry *entry = target->entry;
	uint64_t wanted_ns = target->demand.interval_ns;
	uint64_t stride = wanted_ns ? MAX(wanted_ns / timer_interval_ns, 1) : 0;
	if (!target->demand.waits) {
		capture_ignore_waits(target->profiler->capture, entry);
		target->must_enrol = false;
	}
	target->status.interval_ns = stride * timer_interval_ns;
	entry->period_ns = stride * grid_period(timer_interval_ns);
	timeline_set_period(&target->timeline, entry->period_ns, clock_now());
	if (target->demand.waits && !entry->wall_ticket) {
		/* From the last tick, so that a waiting thread has a state at once. */
		uint64_t now = clock_now();
		capture_follow_waits(target->profiler->capture, entry,
				     now - MIN(entry->period_ns, now - 1));
		target->must_enrol = true;
	}
}

void profiler_apply_demand(struct profiler *profiler)
{
	const struct profiler_settings *settings = profiler->settings;
	struct governor *governor = &profiler->governor;
	struct demand demand = gather_demand(profiler);
	double budget = governor->budget;
	if (settings)
		budget = demand.has_session ? settings->session_budget : settings->record_budget;
	if (demand.interval_ns != profiler->demand.interval_ns || budget != governor->budget) {
		/* Until there is a new measurement, the last one is nearer the truth than none. */
		double cost = demand.interval_ns ? governor->cost : 0;
		governor_init(governor, budget, clock_now(), profiler_spent_ns(profiler));
		governor->cost = cost;
	}
	profiler->demand = demand;

	/* Skipping slows the timers themselves, and so spares targets that are slower anyway. */
	uint64_t timer_interval_ns = demand.interval_ns * governor->skip;
	int r = capture_run(profiler->capture, grid_period(timer_interval_ns), demand.waits);
	if (r < 0)
		log_error("cannot attach to the scheduler: %s; waits show as [off-cpu]",
			  strerror(-r));
	struct target *target;
	TAILQ_FOREACH(target, &profiler->targets, link)
		set_target_rate(target, timer_interval_ns);
}

void profiler_read_status(const struct profiler *profiler, struct profiler_status *status)
{
	struct capture_status capture;
	capture_read_status(profiler->capture, &capture);
	*status = (struct profiler_status){
		.timer_interval_ns = profiler->demand.interval_ns * profiler->governor.skip,
		.skip = profiler->governor.skip,
		.cost = profiler->governor.cost,
		.budget = profiler->governor.budget,
		.n_cpus_sampled = capture.n_cpus_sampled,
		.n_cpus_unsampled = capture.n_cpus_unsampled,
		.wait_capture = capture.wait_capture,
		.bpf_bytes = capture.map_bytes,
		.counters = profiler->counters,
	};
}

struct target *profiler_next_target(const struct profiler *profiler, const struct target *previous)
{
	struct target *target =
		previous ? TAILQ_NEXT(previous, link) : TAILQ_FIRST(&profiler->targets);
	while (target && target->gone)
		target = TAILQ_NEXT(target, link);
	return target;
}
