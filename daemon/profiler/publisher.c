#include "daemon/profiler/publisher.h"

#include "base/clock.h"
#include "daemon/profiler/resampler.h"
#include "proto/provider_sampler.h"

#define NOT_STOPPED UINT64_MAX
/* How soon the next delivery comes while a subscriber waits for its first sample, or its last. */
#define PROMPT_DELIVERY_NS (20 * NS_PER_MS)
/* Requests for names that come within this time share one batch. */
#define NAMING_DELAY_NS (10 * NS_PER_MS)
/* A stopped subscription waits this long for its last samples. */
#define STOP_DEADLINE_NS (2500 * NS_PER_MS)

struct subscription {
	struct publisher *publisher;
	LIST_ENTRY(subscription) link;
	uint64_t id;
	struct subscription_options options;
	struct sample_sink sink;
	void *userdata;
	struct resampler resampler;
	uint64_t stop_ns;
	uint64_t flush_until_ns; /* 0 unless a flush is under way */
	bool is_listed;		 /* a look that lists all requests has been ordered for it */
	bool ended, freed;
};

void demand_add(struct demand *sum, const struct demand *more)
{
	sum->any |= more->any;
	sum->has_session |= more->has_session;
	sum->foreground |= more->foreground;
	sum->waits |= more->waits;
	if (more->interval_ns)
		sum->interval_ns = MIN(sum->interval_ns ?: UINT64_MAX, more->interval_ns);
}

void publisher_init(struct publisher *publisher, const struct publisher_hooks *hooks,
		    struct payer payer)
{
	*publisher =
		(struct publisher){ .hooks = hooks,
				    .memory = { .payer = payer, .resource = RESOURCE_MEMORY } };
	STAILQ_INIT(&publisher->namings);
}

void publisher_deinit(struct publisher *publisher)
{
	naming_queue_deinit(&publisher->namings);
	timeline_reset(&publisher->timeline, 0);
	charge_release(&publisher->memory);
}

static bool is_active(const struct subscription *subscription)
{
	return !subscription->ended && !subscription->freed;
}

static bool is_waiting_for_samples(const struct subscription *subscription)
{
	return subscription->stop_ns != NOT_STOPPED || subscription->flush_until_ns;
}

static struct demand demand_of(const struct subscription *subscription)
{
	const struct subscription_options *options = &subscription->options;
	bool samples = options->mode != MODE_NONE;
	return (struct demand){
		.any = true,
		.has_session = samples && !options->background,
		.foreground = !options->background || is_waiting_for_samples(subscription),
		.waits = options->mode == MODE_WALL,
		.interval_ns = samples ? options->interval_ns : 0,
	};
}

static void update_demand(struct publisher *publisher)
{
	struct demand demand = { 0 };
	const struct subscription *subscription;
	LIST_FOREACH(subscription, &publisher->subscriptions, link) {
		struct demand more = demand_of(subscription);
		if (is_active(subscription))
			demand_add(&demand, &more);
	}
	struct demand before = TAKE(publisher->demand, demand);
	if (demand.any != before.any || !demand.interval_ns != !before.interval_ns) {
		timeline_reset(&publisher->timeline, clock_now() - 1);
		charge_release(&publisher->memory);
	}
	publisher->hooks->demand_changed(publisher);
}

static void add_change(void *userdata, const struct sample *change)
{
	struct subscription *subscription = userdata;
	if (is_active(subscription) && subscription->options.mode != MODE_NONE &&
	    change->time_ns < subscription->stop_ns)
		resampler_add(&subscription->resampler, change);
}

int publisher_subscribe(struct publisher *publisher, struct subscription **out,
			const struct subscription_options *options, const struct sample_sink *sink,
			void *userdata)
{
	if (options->mode != MODE_NONE && (options->interval_ns < SAMPLER_INTERVAL_MIN_NS ||
					   options->interval_ns > SAMPLER_INTERVAL_MAX_NS))
		return -ERANGE;
	struct subscription *subscription = malloc(sizeof(*subscription));
	if (!subscription)
		return -ENOMEM;
	*subscription = (struct subscription){
		.publisher = publisher,
		.id = ++publisher->last_subscription_id,
		.options = *options,
		.sink = *sink,
		.userdata = userdata,
		.stop_ns = NOT_STOPPED,
		.resampler = { .period_ns = grid_period(options->interval_ns),
			       .waits = options->mode == MODE_WALL,
			       .emit = sink->sample,
			       .userdata = userdata },
	};
	publisher->hooks->ref_owner(publisher);
	LIST_INSERT_HEAD(&publisher->subscriptions, subscription, link);
	publisher->n_subscriptions++;
	publisher->wants_metrics = true;
	update_demand(publisher);
	publisher->hooks->wants_delivery(publisher, 0);

	subscription->resampler.start_ns =
		options->join_history ? publisher->timeline.settled_ns : clock_now();
	timeline_visit_threads(&publisher->timeline, add_change, subscription);
	*out = subscription;
	return 0;
}

static void destroy(struct subscription *subscription)
{
	struct publisher *publisher = subscription->publisher;
	LIST_REMOVE(subscription, link);
	publisher->n_subscriptions--;
	resampler_deinit(&subscription->resampler);
	free(subscription);
	publisher->hooks->unref_owner(publisher);
}

void subscription_free(struct subscription *subscription)
{
	struct publisher *publisher = subscription->publisher;
	bool was_active = is_active(subscription);
	subscription->freed = true;
	if (was_active)
		update_demand(publisher);
	if (!publisher->is_delivering)
		destroy(subscription);
}

uint64_t subscription_start(const struct subscription *subscription)
{
	return subscription->resampler.start_ns;
}

void subscription_flush(struct subscription *subscription)
{
	struct publisher *publisher = subscription->publisher;
	if (!is_active(subscription) || TAKE(subscription->flush_until_ns, clock_now()))
		return;
	publisher->wants_metrics = true;
	update_demand(publisher);
	publisher->hooks->wants_delivery(publisher, 0);
}

void subscription_stop(struct subscription *subscription)
{
	struct publisher *publisher = subscription->publisher;
	if (!is_active(subscription) || subscription->stop_ns != NOT_STOPPED)
		return;
	subscription->stop_ns = MAX(clock_now(), subscription_start(subscription) + 2);
	publisher->wants_metrics = true;
	update_demand(publisher);
	publisher->hooks->wants_delivery(publisher, 0);
}

void publisher_stop(struct publisher *publisher)
{
	struct subscription *subscription;
	LIST_FOREACH(subscription, &publisher->subscriptions, link)
		subscription_stop(subscription);
}

int subscription_name_addresses(struct subscription *subscription, const uint64_t *addresses,
				size_t count)
{
	struct publisher *publisher = subscription->publisher;
	struct naming *naming =
		malloc(sizeof(*naming) + count * (sizeof(*addresses) + sizeof(*naming->functions)));
	if (!naming)
		return -ENOMEM;
	naming->subscription_id = subscription->id;
	naming->count = count;
	naming->functions = (const struct function **)(naming->addresses + count);
	for (size_t i = 0; i < count; i++)
		naming->addresses[i] = addresses[i];
	STAILQ_INSERT_TAIL(&publisher->namings, naming, link);
	publisher->hooks->wants_delivery(publisher, NAMING_DELAY_NS);
	return 0;
}

int publisher_add(struct publisher *publisher, const struct observation *observation)
{
	struct timeline *timeline = &publisher->timeline;
	size_t views_bytes =
		publisher->n_subscriptions * timeline->threads.count * RESAMPLER_BYTES_PER_THREAD;
	if (charge_cover(&publisher->memory, timeline_bytes(timeline) + views_bytes) >= 0 ||
	    observation->activity == ACTIVITY_ENDED)
		return timeline_add(timeline, observation);

	struct observation lost = *observation;
	lost.activity = ACTIVITY_LOST;
	lost.type = SAMPLE_TYPE_EXTERNAL;
	lost.stack = NULL;
	if (map_get_pointer(&timeline->threads, lost.tid))
		timeline_add(timeline, &lost);
	else
		publisher_count_lost(publisher, 1, 0);
	return -EDQUOT;
}

bool publisher_order_listing(struct publisher *publisher)
{
	bool is_wanted = false;
	struct subscription *subscription;
	LIST_FOREACH(subscription, &publisher->subscriptions, link)
		if (subscription->options.lists_requests && subscription->stop_ns != NOT_STOPPED)
			is_wanted |= !TAKE(subscription->is_listed, true);
	return is_wanted;
}

void publisher_add_event(struct publisher *publisher, const struct event *event)
{
	struct subscription *subscription;
	LIST_FOREACH(subscription, &publisher->subscriptions, link) {
		const struct subscription_options *options = &subscription->options;
		struct event part = *event;
		if (event_is_of_requests(part.kind) && !subscription->is_listed)
			values_remove(&part.values, REQUEST_LISTED);
		/* History has had every earlier event, so what joins it takes this one whole. */
		uint64_t from_ns = options->join_history ? 0 : subscription_start(subscription);
		if (is_active(subscription) && options->mode != MODE_NONE &&
		    subscription->sink.event && event_clip(&part, from_ns, subscription->stop_ns))
			subscription->sink.event(subscription->userdata, &part);
	}
}

void publisher_count_lost(struct publisher *publisher, uint64_t count, uint64_t until_ns)
{
	publisher->timeline.lost_until_ns = MAX(publisher->timeline.lost_until_ns, until_ns);
	struct subscription *subscription;
	LIST_FOREACH(subscription, &publisher->subscriptions, link)
		if (subscription->options.mode != MODE_NONE)
			subscription->resampler.n_lost += count;
}

static void deliver_names(struct publisher *publisher, struct naming_queue *namings)
{
	for (struct naming *naming; (naming = STAILQ_FIRST(namings)); free(naming)) {
		STAILQ_REMOVE_HEAD(namings, link);
		struct subscription *subscription;
		LIST_FOREACH(subscription, &publisher->subscriptions, link)
			if (subscription->id == naming->subscription_id && !subscription->freed)
				subscription->sink.named(subscription->userdata, naming->functions,
							 naming->count);
	}
}

static void add_change_to_all(void *userdata, const struct sample *change)
{
	struct publisher *publisher = userdata;
	struct subscription *subscription;
	LIST_FOREACH(subscription, &publisher->subscriptions, link)
		add_change(subscription, change);
}

static void report_progress(struct subscription *subscription, uint64_t settled_ns)
{
	struct publisher *publisher = subscription->publisher;
	struct resampler *resampler = &subscription->resampler;
	uint64_t time_ns = MIN(settled_ns, subscription->stop_ns);
	if (subscription->flush_until_ns && settled_ns >= subscription->flush_until_ns) {
		subscription->flush_until_ns = 0;
		update_demand(publisher);
	}
	bool starting = time_ns <= resampler->start_ns + 1 && !subscription->options.background;
	if (starting || is_waiting_for_samples(subscription))
		publisher->hooks->wants_delivery(publisher, PROMPT_DELIVERY_NS);
	if (time_ns > resampler->start_ns)
		subscription->sink.progress(subscription->userdata, time_ns,
					    TAKE(resampler->n_lost, 0));
	if (subscription->freed || subscription->stop_ns == NOT_STOPPED ||
	    (settled_ns < subscription->stop_ns &&
	     clock_now() < subscription->stop_ns + STOP_DEADLINE_NS))
		return;

	resampler_finish(resampler, MAX(time_ns, resampler->start_ns + 2));
	subscription->ended = true;
	update_demand(publisher);
	subscription->sink.end(subscription->userdata);
}

void publisher_deliver(struct publisher *publisher, uint64_t time_ns, struct naming_queue *namings)
{
	struct subscription *subscription, *next;
	publisher->hooks->ref_owner(publisher);
	publisher->is_delivering = true;
	if (namings)
		deliver_names(publisher, namings);

	timeline_advance(&publisher->timeline, time_ns, add_change_to_all, publisher);
	uint64_t settled_ns = publisher->timeline.settled_ns;
	LIST_FOREACH(subscription, &publisher->subscriptions, link)
		if (is_active(subscription))
			resampler_advance(&subscription->resampler,
					  MIN(settled_ns, subscription->stop_ns));
	LIST_FOREACH(subscription, &publisher->subscriptions, link)
		if (is_active(subscription))
			report_progress(subscription, settled_ns);

	publisher->is_delivering = false;
	for (subscription = LIST_FIRST(&publisher->subscriptions); subscription;
	     subscription = next) {
		next = LIST_NEXT(subscription, link);
		if (subscription->freed)
			destroy(subscription);
	}
	publisher->hooks->unref_owner(publisher);
}
