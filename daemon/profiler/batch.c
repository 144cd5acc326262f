#include "daemon/profiler/batch.h"

#include "base/clock.h"
#include "base/log.h"

/* A shorter batch has had no time to read much into the caches. */
#define FILLING_BATCH_NS NS_PER_MS

bool batch_has_work(const struct batch *batch)
{
	return batch->inbox.records.size > 0 || batch->long_waits.n_waits > 0 ||
	       batch->follow_threads || batch->warm_up || batch->closes_span || batch->must_look ||
	       !STAILQ_EMPTY(&batch->namings);
}

/* Returns the CPU time that other threads have taken for it. */
static uint64_t observe_records(struct batch *batch)
{
	struct lanes *lanes = &batch->lanes;
	uint64_t others_ns =
		lanes_observe(lanes, &batch->observer, &batch->stack_copies, &batch->inbox);
	unsigned n_before = lanes->count;
	lanes_adapt(lanes, &batch->observer, clock_now());
	if (lanes->count > n_before)
		log_info("pid %d has so many samples that %u threads now unwind them",
			 batch->source.pid, lanes->count);
	return others_ns;
}

/* Returns the CPU time of a listing. A client asks for that, so it is no part of the upkeep. */
static uint64_t look_at_requests(struct batch *batch)
{
	bool is_listing = batch->look.lists_all;
	uint64_t started_ns = is_listing ? clock_read(CLOCK_THREAD_CPUTIME_ID) : 0;
	inspector_look(&batch->observer.inspector, batch->look, &batch->reading);
	return is_listing ? clock_read(CLOCK_THREAD_CPUTIME_ID) - started_ns : 0;
}

void batch_run(struct batch *batch)
{
	struct unwinder *unwinder = batch->observer.unwinder;
	struct inspector *inspector = &batch->observer.inspector;
	uint64_t started_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	const struct frame_table *frames = unwinder_runtimes(unwinder)->context.functions;
	size_t n_known = frames->n_managed_functions;
	if (batch->follow_threads)
		batch->follow_result = thread_reader_follow(
			capture_thread_reader(batch->source.capture), batch->source.pid);
	unwinder_refresh(unwinder);
	if (batch->is_metered) {
		inspector_read_totals(inspector, &batch->reading);
		batch->read_ns = clock_now();
	}
	/* The requests come first, as the daemon's work disturbs them on a host with few CPUs. */
	uint64_t listing_ns = batch->is_metered ? look_at_requests(batch) : 0;
	uint64_t observing_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
	uint64_t others_ns = observe_records(batch);
	uint64_t oldest_unknown_ns = long_waits_observe(&batch->long_waits, &batch->source,
							batch->period_ns, &batch->observer);
	oldest_unknown_ns = MIN(oldest_unknown_ns, lock_table_find_owners(&inspector->locks));
	batch->complete_until_ns = MIN(batch->complete_until_ns, oldest_unknown_ns);
	observing_ns = clock_read(CLOCK_THREAD_CPUTIME_ID) - observing_ns;

	if (batch->closes_span)
		inspector_read_levels(inspector, &batch->reading);
	if (batch->exit.time_ns)
		inspector_add_exit(inspector, &batch->exit);
	if (batch->warm_up)
		warm_up_unwinder(unwinder, &batch->source);
	uint64_t whole_ns = clock_read(CLOCK_THREAD_CPUTIME_ID) - started_ns;
	batch->cost_ns = observing_ns + others_ns;
	batch->upkeep_ns = whole_ns - observing_ns - listing_ns;

	struct naming *naming;
	STAILQ_FOREACH(naming, &batch->namings, link)
		for (size_t i = 0; i < naming->count; i++)
			naming->functions[i] = unwinder_name(unwinder, naming->addresses[i]);
	batch->saw_new_code = frames->n_managed_functions > n_known;
	batch->saw_freeable_code =
		unwinder_saw_freeable_code(unwinder, batch->period_ns < FAST_PERIOD_NS);
	batch->static_tls_bytes = unwinder_static_tls_bytes(unwinder);
	if (batch->saves_memory && batch->saw_new_code && whole_ns > FILLING_BATCH_NS)
		unwinder_empty_caches(unwinder);
}

void batch_clear(struct batch *batch)
{
	observer_clear(&batch->observer);
	inbox_clear(&batch->inbox);
	batch->long_waits.n_waits = batch->long_waits.n_threads = 0;
	batch->complete_until_ns = batch->cost_ns = batch->upkeep_ns = 0;
	batch->follow_threads = batch->warm_up = batch->is_metered = batch->closes_span = false;
	batch->must_look = false;
	batch->look = (struct look_order){ 0 };
	batch->exit = (struct exit_note){ 0 };
	batch->reading = (struct values){ 0 };
}

void batch_deinit(struct batch *batch)
{
	lanes_deinit(&batch->lanes);
	inspector_deinit(&batch->observer.inspector);
	observer_deinit(&batch->observer);
	inbox_deinit(&batch->inbox);
	stack_copies_deinit(&batch->stack_copies);
	naming_queue_deinit(&batch->namings);
	free(batch->long_waits.waits);
}
