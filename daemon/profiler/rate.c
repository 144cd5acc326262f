#include "daemon/profiler/rate.h"

#include "base/clock.h"
#include "base/log.h"
#include "daemon/profiler/resampler.h"

/* What ticks have cost so far, in the kernel and in the daemon, for each CPU. */
static uint64_t spent_ns(const struct target_set *targets)
{
	struct capture_status capture;
	capture_read_status(targets->capture, &capture);
	return (capture.cost_ns + targets->totals.cost_ns) / capture_count_cpus(targets->capture);
}

static void hand_over_upkeep(struct rate_control *control)
{
	struct pipeline_totals *totals = &control->targets->totals;
	uint64_t warm_up_ns = TAKE(totals->warm_up_ns, 0);
	uint64_t excused_ns = governor_excuse_warm_up(&control->governor, clock_now(), warm_up_ns);
	uint64_t upkeep_ns = TAKE(totals->upkeep_ns, 0) + excused_ns;
	totals->cost_ns += warm_up_ns - excused_ns;
	governor_add_upkeep(&control->governor,
			    upkeep_ns / capture_count_cpus(control->targets->capture));
}

static void log_throttling(struct rate_control *control)
{
	bool throttled = control->governor.skip > 1;
	if (TAKE(control->said_throttled, throttled) == throttled)
		return;
	if (throttled)
		log_warning(
			"sampling costs more than its budget of %.3g%% of the machine, so ticks "
			"are skipped; weights stay right, and `nettracectl status` shows the "
			"interval in force",
			control->governor.budget * 100);
	else
		log_info("sampling is back at its full rate");
}

void rate_control_apply(struct rate_control *control)
{
	struct target_set *targets = control->targets;
	struct target *target;
	control->demand = (struct demand){ 0 };
	TAILQ_FOREACH(target, &targets->targets, link)
		demand_add(&control->demand, &target->pipeline.publisher.demand);
	hand_over_upkeep(control);
	governor_set(&control->governor, control->demand.interval_ns,
		     control->demand.has_session ? control->session_budget : control->record_budget,
		     clock_now(), spent_ns(targets));
	log_throttling(control);

	/* The governor slows the timers, so a target with a longer interval keeps its rate. */
	uint64_t timer_interval_ns = control->demand.interval_ns * control->governor.skip;
	int r = capture_run(targets->capture, grid_period(timer_interval_ns),
			    control->demand.waits);
	if (r < 0)
		log_error("cannot attach to the scheduler: %s; waits show as [off-cpu]",
			  strerror(-r));
	capture_slow_breakpoints(targets->capture, control->governor.skip);
	TAILQ_FOREACH(target, &targets->targets, link)
		target->status.interval_ns =
			pipeline_set_rate(&target->pipeline, timer_interval_ns, r >= 0);
}

void rate_control_govern(struct rate_control *control)
{
	struct target_set *targets = control->targets;
	unsigned skip = control->governor.skip;
	hand_over_upkeep(control);
	governor_update(&control->governor, clock_now(), spent_ns(targets));
	if (control->governor.skip != skip)
		rate_control_apply(control);
}
