#include "base/clock.h"
#include "daemon/profiler/internal.h"
#include "proto/provider_sampler.h"

#define NOT_STOPPED UINT64_MAX
/* The cycle while a client waits for its first sample, or its last. */
#define HURRIED_CYCLE_NS (20 * NS_PER_MS)
/* A stopped subscription waits this long for its last samples. */
#define STOP_DEADLINE_NS (2500 * NS_PER_MS)

static bool is_active(const struct subscription *subscription)
{
	return !subscription->ended && !subscription->freed;
}

struct demand subscriptions_demand(const struct target *target)
{
	struct demand demand = { 0 };
	const struct subscription *subscription;
	LIST_FOREACH(subscription, &target->subscriptions, link) {
		const struct subscription_options *options = &subscription->options;
		if (!is_active(subscription))
			continue;
		demand.any = true;
		demand.has_session |= !options->background && options->mode != MODE_NONE;
		demand.foreground |= !options->background || subscription->stop_ns != NOT_STOPPED;
		demand.waits |= options->mode == MODE_WALL;
		if (options->mode != MODE_NONE)
			demand.interval_ns =
				MIN(demand.interval_ns ?: UINT64_MAX, options->interval_ns);
	}
	return demand;
}

static void add_change(void *userdata, const struct sample *change)
{
	struct subscription *subscription = userdata;
	if (is_active(subscription) && subscription->options.mode != MODE_NONE &&
	    change->time_ns < subscription->stop_ns)
		resampler_add(&subscription->resampler, change);
}

int subscription_new(struct subscription **out, struct target *target,
		     const struct subscription_options *options, const struct sample_sink *sink,
		     void *userdata)
{
	if (target->gone || !target->announced)
		return -ESRCH;
	if (options->mode != MODE_NONE && (options->interval_ns < SAMPLER_INTERVAL_MIN_NS ||
					   options->interval_ns > SAMPLER_INTERVAL_MAX_NS))
		return -ERANGE;
	struct subscription *subscription = malloc(sizeof(*subscription));
	if (!subscription)
		return -ENOMEM;
	*subscription = (struct subscription){
		.target = target_ref(target),
		.options = *options,
		.sink = *sink,
		.userdata = userdata,
		.stop_ns = NOT_STOPPED,
		.resampler = { .period_ns = grid_period(options->interval_ns),
			       .waits = options->mode == MODE_WALL,
			       .emit = sink->sample,
			       .userdata = userdata },
	};
	LIST_INSERT_HEAD(&target->subscriptions, subscription, link);
	profiler_apply_demand(target->profiler);
	cycle_schedule(target->profiler, 0);

	subscription->resampler.start_ns =
		options->join_history ? target->timeline.settled_ns : clock_now();
	timeline_visit_threads(&target->timeline, add_change, subscription);
	*out = subscription;
	return 0;
}

static void forget_in(struct naming_queue *namings, const struct subscription *subscription)
{
	struct naming *naming;
	STAILQ_FOREACH(naming, namings, link)
		if (naming->subscription == subscription)
			naming->subscription = NULL;
}

static void destroy(struct subscription *subscription)
{
	struct target *target = subscription->target;
	forget_in(&target->namings, subscription);
	forget_in(&target->batch.namings, subscription);
	LIST_REMOVE(subscription, link);
	resampler_deinit(&subscription->resampler);
	free(subscription);
	target_unref(target);
}

void subscription_free(struct subscription *subscription)
{
	struct target *target = subscription->target;
	bool was_active = is_active(subscription);
	subscription->freed = true;
	if (was_active)
		profiler_apply_demand(target->profiler);
	if (!target->calling_out)
		destroy(subscription);
}

uint64_t subscription_start(const struct subscription *subscription)
{
	return subscription->resampler.start_ns;
}

void subscription_stop(struct subscription *subscription)
{
	if (!is_active(subscription) || subscription->stop_ns != NOT_STOPPED)
		return;
	subscription->stop_ns = MAX(clock_now(), subscription_start(subscription) + 2);
	profiler_apply_demand(subscription->target->profiler);
	cycle_schedule(subscription->target->profiler, 0);
}

void subscriptions_stop(struct target *target)
{
	struct subscription *subscription;
	LIST_FOREACH(subscription, &target->subscriptions, link)
		subscription_stop(subscription);
}

int subscription_name_addresses(struct subscription *subscription, const uint64_t *addresses,
				size_t count)
{
	struct naming *naming =
		malloc(sizeof(*naming) + count * (sizeof(*addresses) + sizeof(*naming->functions)));
	if (!naming)
		return -ENOMEM;
	naming->subscription = subscription;
	naming->count = count;
	naming->functions = (const struct function **)(naming->addresses + count);
	for (size_t i = 0; i < count; i++)
		naming->addresses[i] = addresses[i];
	STAILQ_INSERT_TAIL(&subscription->target->namings, naming, link);
	cycle_answer_namings(subscription->target);
	return 0;
}

void subscriptions_count_lost(struct target *target, uint64_t count)
{
	struct subscription *subscription;
	LIST_FOREACH(subscription, &target->subscriptions, link)
		if (subscription->options.mode != MODE_NONE)
			subscription->resampler.n_lost += count;
}

static void add_change_to_all(void *userdata, const struct sample *change)
{
	struct target *target = userdata;
	struct subscription *subscription;
	LIST_FOREACH(subscription, &target->subscriptions, link)
		add_change(subscription, change);
}

static void report_progress(struct subscription *subscription, uint64_t settled_ns)
{
	struct resampler *resampler = &subscription->resampler;
	uint64_t time_ns = MIN(settled_ns, subscription->stop_ns);
	bool starting = time_ns <= resampler->start_ns + 1 && !subscription->options.background;
	if (starting || subscription->stop_ns != NOT_STOPPED)
		cycle_schedule(subscription->target->profiler, HURRIED_CYCLE_NS);
	if (time_ns > resampler->start_ns)
		subscription->sink.progress(subscription->userdata, time_ns,
					    TAKE(resampler->n_lost, 0));
	if (subscription->freed || subscription->stop_ns == NOT_STOPPED ||
	    (settled_ns < subscription->stop_ns &&
	     clock_now() < subscription->stop_ns + STOP_DEADLINE_NS))
		return;

	resampler_finish(resampler, MAX(time_ns, resampler->start_ns + 2));
	subscription->ended = true;
	profiler_apply_demand(subscription->target->profiler);
	subscription->sink.end(subscription->userdata);
}

void subscriptions_deliver(struct target *target, uint64_t time_ns, struct naming_queue *namings)
{
	_cleanup_(target_unrefp) struct target *held = target_ref(target);
	struct subscription *subscription, *next;
	target->calling_out = true;

	for (struct naming *naming; namings && (naming = STAILQ_FIRST(namings)); free(naming)) {
		STAILQ_REMOVE_HEAD(namings, link);
		subscription = naming->subscription;
		if (subscription && !subscription->freed)
			subscription->sink.named(subscription->userdata, naming->functions,
						 naming->count);
	}

	timeline_advance(&target->timeline, time_ns, add_change_to_all, target);
	uint64_t settled_ns = target->timeline.settled_ns;
	LIST_FOREACH(subscription, &target->subscriptions, link)
		if (is_active(subscription))
			resampler_advance(&subscription->resampler,
					  MIN(settled_ns, subscription->stop_ns));
	LIST_FOREACH(subscription, &target->subscriptions, link)
		if (is_active(subscription))
			report_progress(subscription, settled_ns);

	target->calling_out = false;
	for (subscription = LIST_FIRST(&target->subscriptions); subscription; subscription = next) {
		next = LIST_NEXT(subscription, link);
		if (subscription->freed)
			destroy(subscription);
	}
}
