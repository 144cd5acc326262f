#include "daemon/profiler/profiler.h"

#include "daemon/profiler/cycle.h"

struct profiler {
	struct profiler_listener listener;
	struct target_set targets;
	struct rate_control rate;
	struct discovery *discovery;
	struct cycle cycle;
	struct native_cache *natives;
	struct job kernel_symbols_job;
};

static struct profiler *owner_of(struct target_set *targets)
{
	return CONTAINER_OF(targets, struct profiler, targets);
}

static void load_kernel_symbols(struct job *job)
{
	native_cache_load_kernel(CONTAINER_OF(job, struct profiler, kernel_symbols_job)->natives);
}

static void on_target_added(struct target_set *targets)
{
	struct job *job = &owner_of(targets)->kernel_symbols_job;
	if (job->run)
		return;
	job->run = load_kernel_symbols;
	workers_submit(targets->workers, job);
}

static void on_target_ready(struct target_set *targets, struct target *target)
{
	const struct profiler_listener *listener = &owner_of(targets)->listener;
	listener->ready(listener->userdata, target);
}

static void on_target_gone(struct target_set *targets, struct target *target)
{
	const struct profiler_listener *listener = &owner_of(targets)->listener;
	listener->gone(listener->userdata, target);
}

static void on_demand_changed(struct target_set *targets)
{
	rate_control_apply(&owner_of(targets)->rate);
}

static void on_cycle_wanted(struct target_set *targets, uint64_t delay_ns)
{
	cycle_schedule(&owner_of(targets)->cycle, delay_ns);
}

DEFINE_CLEANUP(struct profiler *, profiler_free)

int profiler_new(struct profiler **out, sd_event *event, struct workers *workers,
		 struct ledger *ledger, struct capture *capture, struct native_cache *natives,
		 const struct profiler_listener *listener)
{
	static const struct target_set_hooks hooks = { on_target_added, on_target_ready,
						       on_target_gone, on_demand_changed,
						       on_cycle_wanted };
	_cleanup_(profiler_freep) struct profiler *profiler = malloc(sizeof(*profiler));
	if (!profiler)
		return -ENOMEM;
	*profiler = (struct profiler){
		.listener = *listener,
		.targets = { .event = event,
			     .workers = workers,
			     .capture = capture,
			     .hooks = &hooks },
		.rate.targets = &profiler->targets,
		.natives = natives,
	};
	TAILQ_INIT(&profiler->targets.targets);
	ledger_set_capacity(ledger, RESOURCE_TARGETS, MAX_TARGETS);
	ledger_set_capacity(ledger, RESOURCE_LANE_THREADS, LANE_THREADS_MAX);
	int r = discovery_new(&profiler->discovery, &profiler->targets, ledger, natives);
	if (r >= 0)
		r = cycle_init(&profiler->cycle, &profiler->targets, &profiler->rate,
			       profiler->discovery);
	if (r < 0)
		return r;
	*out = TAKE_PTR(profiler);
	return 0;
}

void profiler_free(struct profiler *profiler)
{
	while (!TAILQ_EMPTY(&profiler->targets.targets))
		target_set_remove(TAILQ_FIRST(&profiler->targets.targets));
	cycle_deinit(&profiler->cycle);
	if (profiler->discovery)
		discovery_free(profiler->discovery);
	free(profiler);
}

void profiler_configure(struct profiler *profiler, const struct profiler_settings *settings)
{
	profiler->rate.record_budget = settings->record_budget;
	profiler->rate.session_budget = settings->session_budget;
	rate_control_apply(&profiler->rate);
	profiler->targets.mask_secrets = settings->mask_secrets;
	discovery_set_scope(profiler->discovery, &settings->scope);
}

void profiler_shut_down(struct profiler *profiler)
{
	discovery_set_scope(profiler->discovery, NULL);
	struct target *target;
	TAILQ_FOREACH(target, &profiler->targets.targets, link)
		target_let_go(target, NULL);
}

void profiler_read_status(const struct profiler *profiler, struct profiler_status *status)
{
	const struct governor *governor = &profiler->rate.governor;
	struct capture_status capture;
	capture_read_status(profiler->targets.capture, &capture);
	*status = (struct profiler_status){
		.timer_interval_ns = governor->interval_ns * governor->skip,
		.skip = governor->skip,
		.cost = governor->cost,
		.upkeep = governor->upkeep,
		.budget = governor->budget,
		.n_cpus_sampled = capture.n_cpus_sampled,
		.n_cpus_unsampled = capture.n_cpus_unsampled,
		.wait_capture = capture.wait_capture,
		.bpf_bytes = capture.map_bytes,
		.counters = profiler->targets.totals.counters,
	};
}

struct target *profiler_next_target(const struct profiler *profiler, const struct target *previous)
{
	return target_set_next(&profiler->targets, previous);
}
