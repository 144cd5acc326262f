#include "cli/profile/loader.h"

#include "base/array.h"
#include "base/clock.h"
#include "cli/profile/builder.h"
#include "cli/profile/causes.h"
#include "cli/profile/event_weights.h"
#include "cli/profile/missing_lines.h"
#include "cli/profile/symbol_folders.h"
#include "cli/profile/system_trace.h"
#include "proto/universal.h"

/* A profile that begins this soon after its process did is taken to be from the start. */
#define START_SLACK_NS (5 * NS_PER_SECOND)
/* Processes that are kept apart may together have as much as one may: calls, tallies and cells. */
#define N_KINDS_OF_ITEM 3
#define ITEMS_PER_INTERVAL 6

struct loader {
	struct loader_options options;
	struct loader_summary summary;
	struct builder_context context;
	struct provenance provenance;
	bool has_locations, has_waits;
	size_t n_items;		     /* of all the builders' drafts */
	struct system_trace *system; /* replaces the builders in a trace of collect-linux */
	struct map builders;	  /* by source if processes are kept apart; otherwise one, at 0 */
	struct map source_by_tid; /* the index plus one */
};

int loader_new(struct loader **out, const struct loader_options *options)
{
	_cleanup_(loader_freep) struct loader *loader = calloc(1, sizeof(*loader));
	if (!loader)
		return -ENOMEM;
	loader->options = *options;
	loader->context = (struct builder_context){ .slice = options->slice,
						    .max_items = options->max_items,
						    .timeline = options->with_timeline,
						    .lists_requests = options->lists_requests,
						    .until_ns = UINT64_MAX };
	if (nettrace_reader_new(&loader->context.nettrace) < 0 ||
	    trace_reader_new(&loader->context.trace) < 0)
		return -ENOMEM;
	nettrace_reader_accept_version_6(loader->context.nettrace);
	*out = TAKE_PTR(loader);
	return 0;
}

void loader_free(struct loader *loader)
{
	MAP_FOREACH(entry, &loader->builders)
		builder_free(entry->pointer);
	map_deinit(&loader->builders);
	map_deinit(&loader->source_by_tid);
	nettrace_reader_freep(&loader->context.nettrace);
	trace_reader_freep(&loader->context.trace);
	label_texts_deinit(&loader->context.label_texts);
	system_trace_freep(&loader->system);
	buffer_deinit(&loader->summary.notices);
	provenance_deinit(&loader->provenance);
	free(loader);
}

const struct loader_summary *loader_summary(const struct loader *loader)
{
	return &loader->summary;
}

const struct provenance *loader_provenance(const struct loader *loader)
{
	return &loader->provenance;
}

bool loader_is_notice_of_offsets(const char *notice)
{
	return !strncmp(notice, TRACE_NOTICE_OF_OFFSETS, strlen(TRACE_NOTICE_OF_OFFSETS));
}

int loader_check_whole(const struct loader *loader, struct problem *problem)
{
	if (*loader->summary.cut_short)
		return problem_fail(
			problem, -ECONNRESET,
			"the trace was cut short: %s; ask again when nettraced is ready",
			loader->summary.cut_short);
	if (!loader->summary.ended)
		return problem_fail(
			problem, -ECONNRESET,
			"nettraced broke off the trace; look at its log: journalctl -u nettraced");
	return 0;
}

uint64_t loader_span_ns(const struct loader *loader)
{
	const struct builder *builder = map_get_pointer(&loader->builders, 0);
	uint64_t end_ns = MIN(loader->summary.duration_ns, loader->context.until_ns);
	return builder ? builder_span_ns(builder) : end_ns - MIN(loader->context.from_ns, end_ns);
}

double loader_share_read(const struct loader *loader, uint64_t until_unix_ns)
{
	const struct loader_summary *summary = &loader->summary;
	uint64_t end_ns =
		MAX(until_unix_ns ?: clock_read(CLOCK_REALTIME), summary->start_unix_ns + 1);
	return (double)summary->duration_ns / (double)(end_ns - summary->start_unix_ns);
}

static uint64_t time_of(const struct loader *loader, uint64_t time)
{
	const struct nettrace_header *header = nettrace_reader_header(loader->context.nettrace);
	uint64_t ticks = time - MIN(header->sync_ticks, time);
	if (header->ticks_per_second == NS_PER_SECOND)
		return MIN(ticks, INT64_MAX);
	return MIN((unsigned __int128)ticks * NS_PER_SECOND / MAX(header->ticks_per_second, 1),
		   INT64_MAX);
}

static void place_range(struct loader *loader, const struct nettrace_header *header)
{
	const struct loader_options *options = &loader->options;
	uint64_t start_ns = loader->summary.start_unix_ns = header->sync_unix_ns;
	loader->context.from_ns = options->since_unix_ns - MIN(start_ns, options->since_unix_ns);
	if (options->until_unix_ns)
		loader->context.until_ns = MAX(options->until_unix_ns, start_ns) - start_ns;
}

static size_t count_items(struct builder *builder)
{
	const struct profile *draft = builder_draft(builder)->profile;
	return draft->n_nodes + draft->tallies.count + draft->cells.count +
	       draft->facts.metrics.capacity * ITEMS_PER_INTERVAL;
}

/* `*out` is NULL for a source that is left out. */
static int find_builder(struct loader *loader, uint32_t source, uint64_t time_ns,
			struct builder **out)
{
	const struct loader_options *options = &loader->options;
	struct builder_context *context = &loader->context;
	uint32_t key = options->keeps_processes_apart ? source : 0;
	*out = NULL;
	if (options->max_items == 0 || key >= MAX(loader->provenance.n_sources, 1) ||
	    !provenance_is_chosen(&loader->provenance, source, &options->processes) ||
	    (*out = map_get_pointer(&loader->builders, key)))
		return 0;
	/* One process among several has a profile that is only as long as its own part. */
	bool starts_now = context->has_several_processes &&
			  (options->keeps_processes_apart || options->processes.count > 0);
	_cleanup_(builder_freep) struct builder *builder = NULL;
	if (builder_new(&builder, context, MAX(context->from_ns, starts_now ? time_ns : 0)) < 0 ||
	    map_put_pointer(&loader->builders, key, builder) < 0)
		return -ENOMEM;
	loader->n_items += count_items(builder);
	*out = TAKE_PTR(builder);
	return 0;
}

/* A cause, or a made-up address (see proto/trace.h), shows that the daemon wrote the trace. */
static void detect_daemon(struct loader *loader, const struct nettrace_item *item, bool is_cause)
{
	bool is_made_up = item->n_frames > 0 && item->stack[0] >= TRACE_ADDRESS_BASE;
	if (loader->context.from_daemon || !(is_cause || is_made_up))
		return;
	loader->context.from_daemon = true;
	loader->context.event_ns = 0;
	MAP_FOREACH(entry, &loader->builders)
		builder_forget_times(entry->pointer);
}

static int add_runtime_event(struct loader *loader, const struct nettrace_item *item)
{
	const struct nettrace_metadata *metadata = item->metadata;
	uint64_t time_ns = time_of(loader, item->event.time);
	struct builder *builder = NULL;
	/* The daemon describes the process on thread 0, before any sample shows it to be the
	 * writer. */
	if (loader->context.from_daemon || item->event.tid == 0)
		return 0;
	bool is_unload = metadata->event_id == TRACE_EVENT_METHOD_END &&
			 !strcmp(metadata->provider, PROVIDER_RUNTIME);
	const struct profile_state kind = { .type = sample_type_of_event(metadata) };
	int r = is_unload || kind.type != SAMPLE_TYPE_ERROR
			? find_builder(loader, 0, time_ns, &builder)
			: 0;
	return !builder	   ? r
	       : is_unload ? draft_note_unload(builder_draft(builder), &item->event)
			   : builder_add_sample(builder, item, time_ns, kind, false);
}

static bool is_in_range(const struct loader *loader, uint64_t time_ns)
{
	return time_ns >= loader->context.from_ns && time_ns <= loader->context.until_ns;
}

static uint32_t source_of(const struct loader *loader, const struct nettrace_item *item,
			  const struct trace_item *meaning)
{
	if (meaning->kind == TRACE_CAUSE || meaning->kind == TRACE_THREAD)
		return meaning->kind == TRACE_CAUSE ? meaning->cause->source
						    : meaning->thread.source;
	uint64_t tid = meaning->kind == TRACE_SAMPLE ? item->event.tid : meaning->tid;
	return (map_get(&loader->source_by_tid, tid) ?: 1) - 1;
}

static void follow_if_starting(const struct loader *loader, struct builder *builder,
			       const struct trace_thread *thread)
{
	uint64_t begins_ns = loader->summary.start_unix_ns + builder_start_ns(builder);
	if (thread->start_unix_ns && begins_ns < thread->start_unix_ns + START_SLACK_NS &&
	    (loader->options.keeps_processes_apart || !loader->context.has_several_processes))
		builder_follow_start(builder, thread->tid, thread->start_unix_ns);
}

static int give_to_builder(struct loader *loader, struct builder *builder,
			   const struct nettrace_item *item, const struct trace_item *meaning)
{
	uint64_t time_ns = time_of(loader, item->event.time);
	switch (meaning->kind) {
	case TRACE_SAMPLE:
		loader->summary.n_taken_samples += is_in_range(loader, time_ns);
		return builder_add_sample(builder, item, time_ns,
					  (struct profile_state){ .type = meaning->sample_type,
								  .activity = meaning->activity },
					  true);
	case TRACE_CAUSE:
		return builder_add_cause(builder, item, meaning,
					 time_of(loader, meaning->cause->from),
					 time_of(loader, meaning->cause->until));
	case TRACE_THREAD_NAME:
		return builder_name_thread(builder, meaning->tid, meaning->text);
	case TRACE_THREAD_LABELS:
		return builder_label_thread(builder, meaning->tid, meaning->labels);
	default:
		follow_if_starting(loader, builder, &meaning->thread);
		return 0;
	}
}

/* For the items that are of one process. */
static int pass_to_builder(struct loader *loader, const struct nettrace_item *item,
			   const struct trace_item *meaning)
{
	struct builder *builder;
	int r = find_builder(loader, source_of(loader, item, meaning),
			     time_of(loader, item->event.time), &builder);
	if (!builder || !loader->options.keeps_processes_apart)
		return builder ? give_to_builder(loader, builder, item, meaning) : r;
	size_t n_before = count_items(builder);
	r = give_to_builder(loader, builder, item, meaning);
	loader->n_items += count_items(builder) - n_before;
	return loader->n_items > N_KINDS_OF_ITEM * loader->options.max_items ? -E2BIG : r;
}

static int add_system_item(struct loader *loader, const struct nettrace_item *item)
{
	struct loader_summary *summary = &loader->summary;
	const struct builder_context *context = &loader->context;
	uint64_t time_ns = time_of(loader, item->event.time);
	int r = system_trace_add(loader->system, nettrace_reader_header(context->nettrace), item,
				 time_ns, context->from_ns, context->until_ns);
	summary->n_samples += r > 0;
	summary->n_taken_samples += r > 0 && is_in_range(loader, time_ns);
	summary->n_other_events += r == 0 && item->kind == NETTRACE_EVENT;
	if (r > 0)
		summary->duration_ns = MAX(summary->duration_ns, time_ns);
	return MIN(r, 0);
}

static int pass_sequence_point(struct loader *loader)
{
	int r = 0;
	MAP_FOREACH(entry, &loader->builders)
		r = r ?: builder_pass_sequence_point(entry->pointer);
	return r;
}

static int add_thread(struct loader *loader, const struct trace_thread *thread)
{
	if (loader->options.max_items == 0)
		return 0;
	if (loader->source_by_tid.count >= loader->options.max_items)
		return -E2BIG;
	return map_put(&loader->source_by_tid, thread->tid, (uint64_t)thread->source + 1);
}

static int add_event(struct loader *loader, const struct nettrace_item *item,
		     const struct trace_item *meaning)
{
	struct loader_summary *summary = &loader->summary;
	detect_daemon(loader, item, meaning->kind == TRACE_CAUSE);
	switch (meaning->kind) {
	case TRACE_SAMPLE:
		summary->n_samples++;
		loader->has_waits |= meaning->activity == ACTIVITY_BLOCKED;
		summary->has_lost_time |= meaning->activity == ACTIVITY_LOST;
		summary->duration_ns = MAX(summary->duration_ns, time_of(loader, item->event.time));
		return pass_to_builder(loader, item, meaning);
	case TRACE_THREAD:
		return add_thread(loader, &meaning->thread)
			       ?: pass_to_builder(loader, item, meaning);
	case TRACE_THREAD_NAME:
	case TRACE_THREAD_LABELS:
	case TRACE_CAUSE:
		summary->n_causes += meaning->kind == TRACE_CAUSE;
		return pass_to_builder(loader, item, meaning);
	case TRACE_NOTICE:
		if (summary->n_notices++ < LOADER_MAX_NOTICES)
			buffer_append(&summary->notices, meaning->text, strlen(meaning->text) + 1);
		return summary->notices.failed ? -ENOMEM : 0;
	case TRACE_CUT_SHORT:
		snprintf(summary->cut_short, sizeof(summary->cut_short), "%s",
			 *meaning->text ? meaning->text : "it gave no reason");
		return 0;
	case TRACE_PROCESS:
		if (provenance_add_title(&loader->provenance, meaning->text) < 0)
			return -ENOMEM;
		summary->has_secrets = loader->provenance.has_secrets;
		break;
	case TRACE_SOURCE:
		loader->context.has_several_processes = loader->provenance.n_sources > 0;
		return provenance_add_source(&loader->provenance, &meaning->source);
	case TRACE_OTHER:
		if (!strcmp(item->metadata->provider, TRACE_PROVIDER_NETTRACED)) {
			loader->has_locations |= item->metadata->event_id == TRACE_EVENT_LOCATION;
			return 0;
		}
		summary->n_other_events += strcmp(item->metadata->provider, PROVIDER_RUNDOWN) != 0;
		break;
	}
	return add_runtime_event(loader, item);
}

static int add_item(struct loader *loader, const struct nettrace_item *item)
{
	struct loader_summary *summary = &loader->summary;
	summary->n_lost_events += item->n_lost;
	if (item->kind == NETTRACE_METADATA)
		place_range(loader, nettrace_reader_header(loader->context.nettrace));
	if (!loader->system && item->kind == NETTRACE_METADATA && summary->n_samples == 0 &&
	    !strncmp(item->metadata->provider, UNIVERSAL_PREFIX, strlen(UNIVERSAL_PREFIX)) &&
	    system_trace_new(&loader->system, loader->options.max_items,
			     loader->options.with_timeline, &loader->options.slice) < 0)
		return -ENOMEM;
	if (loader->system)
		return add_system_item(loader, item);
	struct trace_item meaning;
	int r = trace_reader_add(loader->context.trace, item, &meaning);
	return r < 0				       ? r
	       : item->kind == NETTRACE_SEQUENCE_POINT ? pass_sequence_point(loader)
	       : item->kind == NETTRACE_EVENT	       ? add_event(loader, item, &meaning)
						       : 0;
}

static int explain(const struct loader *loader, int r, struct problem *problem)
{
	if (r == -ENOMEM)
		return problem_no_memory(problem);
	if (r == -EFBIG)
		return problem_fail(problem, -E2BIG,
				    "the trace has over %d MB of names, or a process with over %d "
				    "mappings; take a shorter range",
				    TRACE_READER_NAME_BYTES >> 20, UNIVERSAL_MAX_MAPPINGS);
	const struct loader_options *options = &loader->options;
	const char *advice = !loader->context.has_several_processes ? ""
			     : options->keeps_processes_apart || options->slice.merges_processes
				     ? " or fewer processes"
				     : ", add the processes up with --merge";
	return problem_fail(
		problem, -E2BIG,
		"the trace is too varied to add up (the limits are %zu distinct calls, %d frames a "
		"stack and %d MB of names); take a shorter range%s, or keep it as .nettrace",
		options->max_items, PROFILE_MAX_DEPTH, PROFILE_MAX_NAME_BYTES >> 20, advice);
}

int loader_feed(struct loader *loader, const void *bytes, size_t size, struct problem *problem)
{
	struct nettrace_reader *nettrace = loader->context.nettrace;
	struct nettrace_item item;
	int r = nettrace_reader_feed(nettrace, bytes, size);
	while (r >= 0 && (r = nettrace_reader_next(nettrace, &item)) > 0) {
		r = add_item(loader, &item);
		if (r < 0)
			return explain(loader, r, problem);
	}
	loader->summary.whole_bytes = nettrace_reader_whole_bytes(nettrace);
	loader->summary.end_marker = nettrace_reader_end_marker(nettrace);
	loader->summary.ended = nettrace_reader_ended(nettrace);
	loader->summary.event_ns = loader->context.event_ns;
	if (r == -ENOMEM)
		return problem_no_memory(problem);
	return r < 0 ? problem_fail(problem, r, "%s", nettrace_reader_error(nettrace)) : 0;
}

static int describe(struct loader *loader, uint32_t source, const struct view *view,
		    struct profile *profile)
{
	int r = missing_lines_explain_none(profile, loader->context.from_daemon,
					   loader->has_locations);
	if (r < 0 || loader->system)
		return r;
	const struct loader_options *options = &loader->options;
	profile->facts.is_part = options->since_unix_ns || options->until_unix_ns ||
				 (loader->context.has_several_processes &&
				  (options->keeps_processes_apart || options->processes.count > 0));
	const char *notices = (const char *)loader->summary.notices.bytes;
	bool has_all_symbols = view->symbols && !profile->texts[PROFILE_LINE_ADVICE];
	for (size_t at = 0; at < loader->summary.notices.size && r == 0;
	     at += strlen(notices + at) + 1)
		if (!has_all_symbols || !loader_is_notice_of_offsets(notices + at))
			r = profile_add_text(profile, PROFILE_NOTICES, "%s%s",
					     profile->facts.is_part ? PROFILE_OF_WHOLE_FILE : "",
					     notices + at);
	if (r == 0 && view->symbols)
		r = profile_add_lines(profile, PROFILE_NOTICES,
				      symbol_folders_problems(view->symbols));
	return r
		       ?: provenance_describe(&loader->provenance, &loader->options.processes,
					      source, profile);
}

/* `source` is PROVENANCE_ALL unless processes are kept apart. `builder` may be NULL. */
static int make_profile(struct loader *loader, struct builder *builder, uint32_t source,
			const struct view *view, struct profile **out, struct problem *problem)
{
	const struct nettrace_header *header = nettrace_reader_header(loader->context.nettrace);
	if (!header)
		return problem_fail(problem, -EBADMSG, "the trace ends before its header does");
	_cleanup_(profile_freep) struct profile *profile = NULL;
	int r = profile_new(&profile, loader->options.max_items, TIMELINE_NONE);
	if (r == 0 && loader->system)
		r = system_trace_name(loader->system, view, profile);
	else if (r == 0 && builder)
		r = builder_settle(builder) ?: draft_name(builder_draft(builder), view, profile);
	r = r ?: describe(loader, source, view, profile);
	if (r < 0)
		return explain(loader, r, problem);
	loader->summary.event_ns = loader->context.event_ns;
	struct profile_facts *facts = &profile->facts;
	facts->start_unix_ns = header->sync_unix_ns +
			       (builder ? builder_start_ns(builder) : loader->context.from_ns);
	facts->duration_ns = MAX(builder ? builder_span_ns(builder) : loader_span_ns(loader),
				 facts->duration_ns);
	facts->interval_ns =
		header->sampling_rate_ns ?: (loader->system ? SYSTEM_TRACE_DEFAULT_INTERVAL_NS : 0);
	facts->n_cpus = header->n_cpus;
	facts->n_lost_events = loader->summary.n_lost_events;
	facts->is_system_trace = loader->system;
	facts->has_waits = loader->has_waits;
	facts->knows_scheduler =
		loader->context.from_daemon || loader->system || profile->n_nodes == 1;
	if (!(profile->causes = causes_describe(profile)))
		return problem_no_memory(problem);
	r = view_reduce(view, profile, out);
	return r < 0 ? explain(loader, r, problem) : 0;
}

int loader_make_profile(struct loader *loader, const struct view *view, struct profile **out,
			struct problem *problem)
{
	struct builder *builder = NULL;
	/* An empty profile must still have the timeline that was asked for. */
	if (!loader->system && loader->builders.count == 0 &&
	    find_builder(loader, 0, 0, &builder) < 0)
		return problem_no_memory(problem);
	return make_profile(loader, map_get_pointer(&loader->builders, 0), PROVENANCE_ALL, view,
			    out, problem);
}

int loader_take_profile(struct loader *loader, uint32_t source, const struct view *view,
			struct profile **out, struct problem *problem)
{
	_cleanup_(builder_freep) struct builder *builder =
		map_get_pointer(&loader->builders, source);
	map_remove(&loader->builders, source);
	if (!builder || builder_span_ns(builder) == 0)
		return problem_fail(problem, -ENODATA, "there are no samples of that process");
	return make_profile(loader, builder, source, view, out, problem);
}

int loader_restart(struct loader *loader, struct problem *problem)
{
	struct builder *builder = map_get_pointer(&loader->builders, 0);
	int r = builder ? builder_restart(builder, loader->summary.duration_ns) : 0;
	return r < 0 ? explain(loader, r, problem) : 0;
}
