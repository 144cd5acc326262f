#include "cli/profile/loader.h"

#include "base/array.h"
#include "base/clock.h"
#include "cli/profile/cause_reader.h"
#include "cli/profile/causes.h"
#include "cli/profile/draft.h"
#include "cli/profile/event_weights.h"
#include "cli/profile/missing_lines.h"
#include "cli/profile/provenance.h"
#include "cli/profile/sample_labels.h"
#include "cli/profile/symbol_folders.h"
#include "cli/profile/system_trace.h"
#include "proto/universal.h"

#define NO_STATE (-1)
#define UNSORTED_MAX (1 << 20)

struct thread {
	uint32_t tid;
	uint32_t named; /* the profile's thread for its next samples; or PROFILE_NO_THREAD */
	int state;
	uint32_t state_owner; /* the profile's thread that the time in `state` goes to */
	uint64_t since_ns;
	bool since_event;	     /* `since_ns` is the time of some event other than a sample */
	struct sample_labels labels; /* of its next samples */
	struct lock_labels locks;    /* of `state` */
};

/* What a thread does from this time on. */
struct state_change {
	uint64_t time_ns, tid;
	uint32_t order, owner;
	int state;
	bool is_sample;
};

struct loader {
	struct loader_options options;
	struct loader_summary summary;
	struct nettrace_reader *nettrace;
	struct trace_reader *trace;
	struct provenance provenance;
	bool from_daemon, has_locations, has_waits;
	struct system_trace *system; /* replaces the draft in a trace of collect-linux */

	struct draft draft;
	struct cause_reader causes;
	struct lock_waits lock_waits;
	struct label_texts label_texts;
	uint64_t draft_start_ns; /* all times here count from the start of the trace */
	struct thread *threads;
	size_t n_threads, threads_capacity;
	struct map thread_by_tid; /* the index plus one */
	/* The runtime writes one thread's events after another's; they are sorted here. */
	struct state_change *changes;
	size_t n_changes, changes_capacity;
};

static void start_causes(struct loader *loader)
{
	cause_reader_deinit(&loader->causes);
	lock_waits_deinit(&loader->lock_waits);
	loader->causes.profile = loader->lock_waits.profile = loader->draft.profile;
	loader->lock_waits.is_sliced =
		loader->options.slice.thread || loader->options.slice.endpoint;
	loader->causes.lists_requests = loader->options.lists_requests;
}

int loader_new(struct loader **out, const struct loader_options *options)
{
	_cleanup_(loader_freep) struct loader *loader = calloc(1, sizeof(*loader));
	if (!loader || nettrace_reader_new(&loader->nettrace) < 0 ||
	    trace_reader_new(&loader->trace) < 0 ||
	    draft_init(&loader->draft, loader->trace, options->max_items, options->with_timeline) <
		    0)
		return -ENOMEM;
	nettrace_reader_accept_version_6(loader->nettrace);
	loader->options = *options;
	start_causes(loader);
	*out = TAKE_PTR(loader);
	return 0;
}

void loader_free(struct loader *loader)
{
	nettrace_reader_freep(&loader->nettrace);
	trace_reader_freep(&loader->trace);
	system_trace_freep(&loader->system);
	cause_reader_deinit(&loader->causes);
	lock_waits_deinit(&loader->lock_waits);
	label_texts_deinit(&loader->label_texts);
	draft_deinit(&loader->draft);
	buffer_deinit(&loader->summary.notices);
	map_deinit(&loader->thread_by_tid);
	provenance_deinit(&loader->provenance);
	free(loader->threads);
	free(loader->changes);
	free(loader);
}

const struct loader_summary *loader_summary(const struct loader *loader)
{
	return &loader->summary;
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
	return loader->summary.duration_ns - loader->draft_start_ns;
}

static int find_thread(struct loader *loader, uint64_t tid, struct thread **out)
{
	uint64_t known = map_get(&loader->thread_by_tid, tid);
	if (!known) {
		known = loader->n_threads + 1;
		if (known > loader->options.max_items)
			return -E2BIG;
		if (ARRAY_RESERVE(loader->threads, loader->threads_capacity, known) < 0 ||
		    map_put(&loader->thread_by_tid, tid, known) < 0)
			return -ENOMEM;
		loader->threads[loader->n_threads++] =
			(struct thread){ .tid = (uint32_t)tid, .state = NO_STATE };
	}
	*out = &loader->threads[known - 1];
	return 0;
}

static int advance_thread(struct loader *loader, struct thread *thread, uint64_t now_ns)
{
	uint64_t from_ns = MAX(thread->since_ns, loader->draft_start_ns);
	thread->since_ns = MAX(from_ns, now_ns);
	if (thread->state == NO_STATE)
		return 0;
	return profile_add_time(loader->draft.profile, thread->state, thread->state_owner,
				from_ns - loader->draft_start_ns,
				thread->since_ns - loader->draft_start_ns);
}

static uint64_t time_of(const struct loader *loader, uint64_t time)
{
	const struct nettrace_header *header = nettrace_reader_header(loader->nettrace);
	unsigned __int128 ticks = time - MIN(header->sync_ticks, time);
	return MIN(ticks * NS_PER_SECOND / MAX(header->ticks_per_second, 1), INT64_MAX);
}

static uint64_t time_in_draft(const struct loader *loader, uint64_t time_ns)
{
	return time_ns - MIN(loader->draft_start_ns, time_ns);
}

static int update_locks(struct loader *loader, const struct thread *thread)
{
	const struct lock_user user = { thread->tid, thread->state, thread->state_owner,
					thread->locks,
					.has_ended = thread->named == PROFILE_NO_THREAD };
	return lock_waits_update(&loader->lock_waits, &user,
				 time_in_draft(loader, thread->since_ns));
}

static int compare_changes(const void *left, const void *right)
{
	const struct state_change *a = left, *b = right;
	if (a->time_ns != b->time_ns)
		return a->time_ns < b->time_ns ? -1 : 1;
	return a->order < b->order ? -1 : 1;
}

static int apply_change(struct loader *loader, const struct state_change *change)
{
	struct thread *thread;
	int r = find_thread(loader, change->tid, &thread);
	if (r < 0)
		return r;
	if (thread->state != NO_STATE && (thread->since_event || !change->is_sample))
		loader->summary.event_ns +=
			change->time_ns - MIN(thread->since_ns, change->time_ns);
	r = advance_thread(loader, thread, change->time_ns);
	thread->since_event = !change->is_sample;
	thread->state = change->state;
	thread->state_owner = change->owner;
	return r < 0 || !loader->from_daemon ? r : update_locks(loader, thread);
}

static int apply_changes(struct loader *loader)
{
	size_t n_changes = TAKE(loader->n_changes, 0);
	if (n_changes > 1)
		qsort(loader->changes, n_changes, sizeof(*loader->changes), compare_changes);
	int r = 0;
	for (size_t i = 0; i < n_changes && r == 0; i++)
		r = apply_change(loader, &loader->changes[i]);
	return r;
}

static int name_thread(struct loader *loader, struct thread *thread, const char *name)
{
	int r = profile_add_thread(loader->draft.profile,
				   &(struct profile_thread){ thread->tid, .name = name });
	thread->named = MAX(r, PROFILE_NO_THREAD);
	return MIN(r, 0);
}

/* Returns the profile's thread for what one of its threads does for the labels' endpoint. */
static int add_owner(struct profile *profile, uint32_t thread, const struct sample_labels *labels)
{
	const struct profile_thread *plain = &profile->threads[thread];
	const struct profile_thread owner = { plain->tid, plain->name,
					      .endpoint = labels->endpoint };
	return labels->endpoint ? profile_add_thread(profile, &owner) : (int)thread;
}

/* Returns the state of the item's stack, which goes under `kind.node`. */
static int add_stack(struct loader *loader, struct nettrace_item item,
		     const struct sample_labels *labels, struct profile_state kind)
{
	if (loader->options.slice.async_callers && labels->has_callers &&
	    labels->n_replaced < item.n_frames) {
		struct nettrace_item callers = item;
		nettrace_reader_find_stack(loader->nettrace, labels->callers_id, &callers);
		int r = draft_add_stack(&loader->draft, kind.node, &callers, kind.type,
					ACTIVITY_RUNNING);
		if (r < 0)
			return r;
		kind.node = loader->draft.profile->states[r].node;
		item.n_frames -= labels->n_replaced;
	}
	return draft_add_stack(&loader->draft, kind.node, &item, kind.type, kind.activity);
}

/* Fills in the change's state and owner, unless the slice leaves its thread out. */
static int add_state(struct loader *loader, const struct nettrace_item *item, struct thread *thread,
		     struct profile_state kind, struct state_change *change)
{
	struct profile *profile = loader->draft.profile;
	const struct slice *slice = &loader->options.slice;
	int r = thread->named ? 0 : name_thread(loader, thread, "");
	int owner = r ?: add_owner(profile, thread->named, &thread->labels);
	if (owner < 0 || !slice_takes(slice, &profile->threads[owner]))
		return MIN(owner, 0);
	kind.node = r = slice_add_root(slice, profile, &profile->threads[owner]);
	if (r >= 0)
		r = add_stack(loader, *item, &thread->labels, kind);
	change->state = r;
	change->owner = owner;
	return MIN(r, 0);
}

static int add_change(struct loader *loader, const struct nettrace_item *item,
		      enum sample_type type, enum activity activity, bool is_sample)
{
	struct state_change change = { .time_ns = time_of(loader, item->event.time),
				       .tid = item->event.tid,
				       .order = loader->n_changes,
				       .state = NO_STATE,
				       .is_sample = is_sample };
	if (change.time_ns == 0 || loader->options.max_items == 0)
		return 0;
	struct thread *thread;
	int r = find_thread(loader, change.tid, &thread);
	if (r < 0)
		return r;
	/* The daemon closes a thread with a stackless sample; its id may be used again later. */
	if (item->n_frames == 0 && loader->from_daemon)
		thread->named = PROFILE_NO_THREAD;
	else
		r = add_state(loader, item, thread,
			      (struct profile_state){ .type = type, .activity = activity },
			      &change);
	if (r < 0)
		return r;
	/* In a trace of several processes, each stack's root frame says whose it is. */
	uint64_t root = loader->provenance.n_sources > 1 && item->n_frames
				? item->stack[item->n_frames - 1]
				: 0;
	thread->locks = lock_labels_in(thread->labels.locks, root);
	if (ARRAY_RESERVE(loader->changes, loader->changes_capacity, loader->n_changes + 1) < 0)
		return -ENOMEM;
	loader->changes[loader->n_changes++] = change;
	return loader->from_daemon || loader->n_changes == UNSORTED_MAX ? apply_changes(loader) : 0;
}

/* A cause, or a made-up address (see proto/trace.h), shows that the daemon wrote the trace. */
static void detect_daemon(struct loader *loader, const struct nettrace_item *item, bool is_cause)
{
	bool is_made_up = item->n_frames > 0 && item->stack[0] >= TRACE_ADDRESS_BASE;
	if (loader->from_daemon || !(is_cause || is_made_up))
		return;
	loader->from_daemon = true;
	loader->summary.event_ns = loader->n_changes = 0;
	profile_forget_times(loader->draft.profile);
	for (size_t i = 0; i < loader->n_threads; i++)
		loader->threads[i].state = NO_STATE;
}

static int add_event(struct loader *loader, const struct nettrace_item *item)
{
	const struct nettrace_metadata *metadata = item->metadata;
	/* The daemon describes the process on thread 0, before a sample shows who wrote the trace.
	 */
	if (loader->from_daemon || loader->options.max_items == 0 || item->event.tid == 0)
		return 0;
	if (metadata->event_id == TRACE_EVENT_METHOD_END &&
	    !strcmp(metadata->provider, PROVIDER_RUNTIME))
		return draft_note_unload(&loader->draft, &item->event);
	enum sample_type type = sample_type_of_event(metadata);
	return type == SAMPLE_TYPE_ERROR ? 0
					 : add_change(loader, item, type, ACTIVITY_RUNNING, false);
}

static int add_thread_name(struct loader *loader, const struct trace_item *name)
{
	struct thread *thread;
	if (loader->options.max_items == 0)
		return 0;
	int r = find_thread(loader, name->tid, &thread);
	return r < 0 ? r : name_thread(loader, thread, name->text);
}

static int add_thread_labels(struct loader *loader, const struct trace_item *labels)
{
	struct thread *thread;
	if (loader->options.max_items == 0)
		return 0;
	return find_thread(loader, labels->tid, &thread)
		       ?: sample_labels_read(&loader->label_texts, labels->labels, &thread->labels);
}

/* Returns the profile's thread. An event may come before its thread's first sample. */
static int add_thread_of(struct loader *loader, const struct trace_cause *cause)
{
	struct thread *thread;
	if (cause->tid == 0)
		return PROFILE_NO_THREAD;
	int r = find_thread(loader, cause->tid, &thread);
	if (r < 0 || (thread->named && !*cause->thread_name))
		return r ?: (int)thread->named;
	return profile_add_thread(
		loader->draft.profile,
		&(struct profile_thread){ thread->tid, .name = cause->thread_name });
}

static int add_cause(struct loader *loader, struct nettrace_item item,
		     const struct trace_item *meaning)
{
	const struct trace_cause *cause = meaning->cause;
	struct profile *profile = loader->draft.profile;
	const struct slice *slice = &loader->options.slice;
	struct sample_labels labels;
	if (loader->options.max_items == 0)
		return 0;
	nettrace_reader_find_stack(loader->nettrace, cause->stack_id, &item);
	int r = sample_labels_read(&loader->label_texts, meaning->labels, &labels)
			?: add_thread_of(loader, cause);
	if (r < 0 || (r = add_owner(profile, r, &labels)) < 0)
		return r;
	struct placed_cause placed = {
		.kind = cause->kind,
		.source = cause->source,
		.from_ns = time_in_draft(loader, time_of(loader, cause->from)),
		.until_ns = time_in_draft(loader, time_of(loader, cause->until)),
		.values = &cause->values,
		.node = ESTIMATE_LEFT_OUT,
		.thread = r,
	};
	if (slice_takes(slice, &profile->threads[placed.thread])) {
		r = cause->tid || cause->kind == EVENT_AWAIT
			    ? slice_add_root(slice, profile, &profile->threads[placed.thread])
			    : PROFILE_ROOT;
		if (r >= 0)
			r = add_stack(loader, item, &labels,
				      (struct profile_state){ r, .type = SAMPLE_TYPE_MANAGED });
		if (r < 0)
			return r;
		placed.node = (int)profile->states[r].node;
	}
	return cause_reader_add(&loader->causes, &placed);
}

static int add_system_item(struct loader *loader, const struct nettrace_item *item)
{
	struct loader_summary *summary = &loader->summary;
	uint64_t time_ns = time_of(loader, item->event.time);
	int r = system_trace_add(loader->system, nettrace_reader_header(loader->nettrace), item,
				 time_ns);
	summary->n_samples += r > 0;
	summary->n_other_events += r == 0 && item->kind == NETTRACE_EVENT;
	if (r > 0)
		summary->duration_ns = MAX(summary->duration_ns, time_ns);
	return MIN(r, 0);
}

static int add_item(struct loader *loader, const struct nettrace_item *item)
{
	struct loader_summary *summary = &loader->summary;
	summary->n_lost_events += item->n_lost;
	if (!loader->system && item->kind == NETTRACE_METADATA && summary->n_samples == 0 &&
	    !strncmp(item->metadata->provider, UNIVERSAL_PREFIX, strlen(UNIVERSAL_PREFIX)) &&
	    system_trace_new(&loader->system, loader->options.max_items,
			     loader->options.with_timeline, &loader->options.slice) < 0)
		return -ENOMEM;
	if (loader->system)
		return add_system_item(loader, item);
	if (item->kind == NETTRACE_SEQUENCE_POINT)
		draft_forget_stack_ids(&loader->draft);
	struct trace_item meaning;
	int r = trace_reader_add(loader->trace, item, &meaning);
	if (r == 0 && item->kind == NETTRACE_SEQUENCE_POINT)
		r = apply_changes(loader);
	if (r < 0 || item->kind != NETTRACE_EVENT)
		return r;

	detect_daemon(loader, item, meaning.kind == TRACE_CAUSE);
	switch (meaning.kind) {
	case TRACE_SAMPLE:
		summary->n_samples++;
		loader->has_waits |= meaning.activity == ACTIVITY_BLOCKED;
		summary->has_lost_time |= meaning.activity == ACTIVITY_LOST;
		summary->duration_ns = MAX(summary->duration_ns, time_of(loader, item->event.time));
		return add_change(loader, item, meaning.sample_type, meaning.activity, true);
	case TRACE_NOTICE:
		if (summary->n_notices++ < LOADER_MAX_NOTICES)
			buffer_append(&summary->notices, meaning.text, strlen(meaning.text) + 1);
		return summary->notices.failed ? -ENOMEM : 0;
	case TRACE_CUT_SHORT:
		snprintf(summary->cut_short, sizeof(summary->cut_short), "%s",
			 *meaning.text ? meaning.text : "it gave no reason");
		return 0;
	case TRACE_PROCESS:
		if (provenance_add_title(&loader->provenance, meaning.text) < 0)
			return -ENOMEM;
		summary->has_secrets = loader->provenance.has_secrets;
		break;
	case TRACE_THREAD_NAME:
		return add_thread_name(loader, &meaning);
	case TRACE_THREAD_LABELS:
		return add_thread_labels(loader, &meaning);
	case TRACE_CAUSE:
		return add_cause(loader, *item, &meaning);
	case TRACE_SOURCE:
		return provenance_add_source(&loader->provenance, &meaning.source);
	case TRACE_OTHER:
		if (!strcmp(item->metadata->provider, TRACE_PROVIDER_NETTRACED)) {
			loader->has_locations |= item->metadata->event_id == TRACE_EVENT_LOCATION;
			return 0;
		}
		summary->n_other_events += strcmp(item->metadata->provider, PROVIDER_RUNDOWN) != 0;
		break;
	}
	return add_event(loader, item);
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
	return problem_fail(
		problem, -E2BIG,
		"the trace is too varied to add up (the limits are %zu distinct calls, %d frames a "
		"stack and %d MB of names); take a shorter range, or keep it as .nettrace",
		loader->options.max_items, PROFILE_MAX_DEPTH, PROFILE_MAX_NAME_BYTES >> 20);
}

int loader_feed(struct loader *loader, const void *bytes, size_t size, struct problem *problem)
{
	struct nettrace_item item;
	int r = nettrace_reader_feed(loader->nettrace, bytes, size);
	while (r >= 0 && (r = nettrace_reader_next(loader->nettrace, &item)) > 0) {
		r = add_item(loader, &item);
		if (r < 0)
			return explain(loader, r, problem);
	}
	loader->summary.whole_bytes = nettrace_reader_whole_bytes(loader->nettrace);
	loader->summary.end_marker = nettrace_reader_end_marker(loader->nettrace);
	loader->summary.ended = nettrace_reader_ended(loader->nettrace);
	if (r == -ENOMEM)
		return problem_no_memory(problem);
	return r < 0 ? problem_fail(problem, r, "%s", nettrace_reader_error(loader->nettrace)) : 0;
}

static int describe(struct loader *loader, const struct view *view, struct profile *profile)
{
	int r = missing_lines_explain_none(profile, loader->from_daemon, loader->has_locations);
	if (r < 0 || loader->system)
		return r;
	const char *notices = (const char *)loader->summary.notices.bytes;
	bool has_all_symbols = view->symbols && !profile->texts[PROFILE_LINE_ADVICE];
	for (size_t at = 0; at < loader->summary.notices.size && r == 0;
	     at += strlen(notices + at) + 1)
		if (!has_all_symbols || !loader_is_notice_of_offsets(notices + at))
			r = profile_add_text(profile, PROFILE_NOTICES, "%s", notices + at);
	if (r == 0 && view->symbols)
		r = profile_add_lines(profile, PROFILE_NOTICES,
				      symbol_folders_problems(view->symbols));
	return r ?: provenance_describe(&loader->provenance, profile);
}

int loader_make_profile(struct loader *loader, const struct view *view, struct profile **out,
			struct problem *problem)
{
	const struct nettrace_header *header = nettrace_reader_header(loader->nettrace);
	if (!header)
		return problem_fail(problem, -EBADMSG, "the trace ends before its header does");
	int r = apply_changes(loader);
	/* If the daemon's stream ends early, each thread keeps its last state until then. */
	for (size_t i = 0; i < loader->n_threads && loader->from_daemon && r == 0; i++)
		r = advance_thread(loader, &loader->threads[i], loader->summary.duration_ns);
	r = r ?: lock_waits_advance(&loader->lock_waits, loader_span_ns(loader));
	r = r ?: cause_reader_finish(&loader->causes);

	_cleanup_(profile_freep) struct profile *profile = NULL;
	if (r == 0)
		r = profile_new(&profile, loader->options.max_items, false);
	if (r == 0)
		r = loader->system ? system_trace_name(loader->system, view, profile)
				   : draft_name(&loader->draft, view, profile);
	if (r == 0)
		r = describe(loader, view, profile);
	if (r < 0)
		return explain(loader, r, problem);
	struct profile_facts *facts = &profile->facts;
	facts->start_unix_ns = header->sync_unix_ns + loader->draft_start_ns;
	facts->duration_ns = MAX(loader_span_ns(loader), facts->duration_ns);
	facts->interval_ns =
		header->sampling_rate_ns ?: (loader->system ? SYSTEM_TRACE_DEFAULT_INTERVAL_NS : 0);
	facts->n_cpus = header->n_cpus;
	facts->n_lost_events = loader->summary.n_lost_events;
	facts->is_system_trace = loader->system;
	facts->has_waits = loader->has_waits;
	facts->knows_scheduler = loader->from_daemon || loader->system || profile->n_nodes == 1;
	if (!(profile->causes = causes_describe(profile)))
		return problem_no_memory(problem);
	r = view_reduce(view, profile, out);
	return r < 0 ? explain(loader, r, problem) : 0;
}

/* Carries a live thread over from the old draft, with its name and its present state. */
static int copy_thread(struct loader *loader, const struct draft *old, struct thread was)
{
	struct profile *profile = loader->draft.profile;
	struct thread *thread;
	int r = find_thread(loader, was.tid, &thread);
	if (r < 0)
		return r;
	*thread = was;
	r = name_thread(loader, thread, old->profile->threads[was.named].name);
	if (r < 0 || was.state == NO_STATE)
		return r ?: update_locks(loader, thread);
	r = profile_add_thread(profile, &old->profile->threads[was.state_owner]);
	if (r < 0)
		return r;
	thread->state_owner = r;
	r = draft_copy_state(&loader->draft, old, was.state);
	thread->state = MAX(r, NO_STATE);
	return r < 0 ? r : update_locks(loader, thread);
}

int loader_restart(struct loader *loader, struct problem *problem)
{
	_cleanup_(draft_deinit) struct draft old = loader->draft;
	int r = draft_init(&loader->draft, loader->trace, loader->options.max_items,
			   loader->options.with_timeline);
	loader->draft_start_ns = loader->summary.duration_ns;
	start_causes(loader);
	map_clear(&loader->thread_by_tid);
	size_t n_old_threads = TAKE(loader->n_threads, 0);
	for (size_t i = 0; i < n_old_threads && r == 0; i++)
		if (loader->threads[i].named)
			r = copy_thread(loader, &old, loader->threads[i]);
	return r < 0 ? explain(loader, r, problem) : 0;
}
