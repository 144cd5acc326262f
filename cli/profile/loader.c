#include "cli/profile/loader.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/secrets.h"
#include "cli/profile/draft.h"
#include "cli/profile/symbol_folders.h"
#include "cli/profile/system_trace.h"
#include "proto/universal.h"

#define NO_STATE (-1)
#define UNSORTED_MAX (1 << 20)

/* TraceEvent does not take the events of these providers for samples. */
static const char *const unweighed_providers[] = {
	PROVIDER_RUNDOWN,
	"Microsoft-Windows-DotNETRuntimePrivate",
	PROVIDER_SAMPLER,
	"System.Diagnostics.Eventing.FrameworkEventSource",
	"System.Threading.Tasks.TplEventSource",
	NULL,
};

struct thread {
	uint32_t tid;
	uint32_t named; /* the profile's thread for its next samples; or PROFILE_NO_THREAD */
	int state;
	uint32_t state_owner; /* the profile's thread that the time in `state` goes to */
	uint64_t since_ns;
	bool since_event; /* `since_ns` is the time of some event other than a sample */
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
	struct buffer title;
	struct buffer sources; /* the first LOADER_MAX_SOURCES, as C strings in a row */
	unsigned n_sources;
	bool from_daemon, has_locations;
	struct system_trace *system; /* replaces the draft in a trace of collect-linux */

	struct draft draft;
	uint64_t draft_start_ns; /* all times here count from the start of the trace */
	struct thread *threads;
	size_t n_threads, threads_capacity;
	struct map thread_by_tid; /* the index plus one */
	/* The runtime writes one thread's events after another's; they are sorted here. */
	struct state_change *changes;
	size_t n_changes, changes_capacity;
};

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
	*out = TAKE_PTR(loader);
	return 0;
}

void loader_free(struct loader *loader)
{
	nettrace_reader_freep(&loader->nettrace);
	trace_reader_freep(&loader->trace);
	system_trace_freep(&loader->system);
	draft_deinit(&loader->draft);
	buffer_deinit(&loader->summary.notices);
	map_deinit(&loader->thread_by_tid);
	buffer_deinit(&loader->title);
	buffer_deinit(&loader->sources);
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

static uint64_t time_of(const struct loader *loader, const struct nettrace_event *event)
{
	const struct nettrace_header *header = nettrace_reader_header(loader->nettrace);
	unsigned __int128 ticks = event->time - MIN(header->sync_ticks, event->time);
	return MIN(ticks * NS_PER_SECOND / MAX(header->ticks_per_second, 1), INT64_MAX);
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
	return r;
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
				   &(struct profile_thread){ thread->tid, name });
	thread->named = MAX(r, PROFILE_NO_THREAD);
	return MIN(r, 0);
}

/* Fills in the change's state and owner, unless the slice leaves its thread out. */
static int add_state(struct loader *loader, const struct nettrace_item *item, struct thread *thread,
		     struct profile_state kind, struct state_change *change)
{
	struct profile *profile = loader->draft.profile;
	const struct slice *slice = &loader->options.slice;
	int r = thread->named ? 0 : name_thread(loader, thread, "");
	if (r < 0 || !slice_takes(slice, &profile->threads[thread->named]))
		return r;
	r = slice_add_root(slice, profile, &profile->threads[thread->named]);
	if (r >= 0)
		r = draft_add_stack(&loader->draft, r, item, kind.type, kind.activity);
	change->state = r;
	change->owner = thread->named;
	return MIN(r, 0);
}

static int add_change(struct loader *loader, const struct nettrace_item *item,
		      enum sample_type type, enum activity activity, bool is_sample)
{
	struct state_change change = { .time_ns = time_of(loader, &item->event),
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
	if (ARRAY_RESERVE(loader->changes, loader->changes_capacity, loader->n_changes + 1) < 0)
		return -ENOMEM;
	loader->changes[loader->n_changes++] = change;
	return loader->from_daemon || loader->n_changes == UNSORTED_MAX ? apply_changes(loader) : 0;
}

/* A made-up address (see proto/trace.h) shows that the daemon wrote the trace. */
static void detect_daemon(struct loader *loader, const struct nettrace_item *item)
{
	if (loader->from_daemon || item->n_frames == 0 || item->stack[0] < TRACE_ADDRESS_BASE)
		return;
	loader->from_daemon = true;
	loader->summary.event_ns = loader->n_changes = 0;
	profile_forget_times(loader->draft.profile);
	for (size_t i = 0; i < loader->n_threads; i++)
		loader->threads[i].state = NO_STATE;
}

/*
 * The type of sample that TraceEvent takes another event for, or SAMPLE_TYPE_ERROR for none. The
 * daemon undoes this by repeating its own sample, but for the runtime's traces we must do the same
 * to get the numbers of dotnet-trace and PerfView.
 */
static enum sample_type sample_type_of_event(const struct nettrace_metadata *event)
{
	enum {
		ALLOCATION_TICK = 10,
		ALLOCATION_SAMPLE_HIGH = 20,
		ALLOCATION_SAMPLE_LOW = 32
	};
	uint32_t id = event->event_id;
	if (!strcmp(event->provider, PROVIDER_RUNTIME))
		return id == ALLOCATION_TICK || id == ALLOCATION_SAMPLE_HIGH ||
				       id == ALLOCATION_SAMPLE_LOW
			       ? SAMPLE_TYPE_MANAGED
			       : SAMPLE_TYPE_ERROR;
	for (const char *const *name = unweighed_providers; *name; name++)
		if (!strcmp(event->provider, *name))
			return SAMPLE_TYPE_ERROR;
	return SAMPLE_TYPE_EXTERNAL;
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

static int add_title(struct loader *loader, const char *command_line)
{
	if (loader->title.size > 0)
		return 0;
	secrets_mask_line(&loader->title, command_line);
	loader->summary.has_secrets = strstr(buffer_string(&loader->title), SECRET_MASK) &&
				      !strstr(command_line, SECRET_MASK);
	return loader->title.failed ? -ENOMEM : 0;
}

static int add_source(struct loader *loader, const struct trace_source *source)
{
	const char *const parts[][2] = { { "host ", source->host },
					 { "pod ", source->pod },
					 { "", source->runtime },
					 { "build ", source->build } };
	if (loader->n_sources++ >= LOADER_MAX_SOURCES)
		return 0;
	buffer_printf(&loader->sources, "%s (%s)", source->name, source->pid);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (*parts[i][1])
			buffer_printf(&loader->sources, ", %s%s", parts[i][0], parts[i][1]);
	buffer_u8(&loader->sources, 0);
	return loader->sources.failed ? -ENOMEM : 0;
}

static int add_system_item(struct loader *loader, const struct nettrace_item *item)
{
	struct loader_summary *summary = &loader->summary;
	uint64_t time_ns = time_of(loader, &item->event);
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

	detect_daemon(loader, item);
	switch (meaning.kind) {
	case TRACE_SAMPLE:
		summary->n_samples++;
		summary->has_lost_time |= meaning.activity == ACTIVITY_LOST;
		summary->duration_ns = MAX(summary->duration_ns, time_of(loader, &item->event));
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
		if (add_title(loader, meaning.text) < 0)
			return -ENOMEM;
		break;
	case TRACE_THREAD_NAME:
		return add_thread_name(loader, &meaning);
	case TRACE_SOURCE:
		return add_source(loader, &meaning.source);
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

/* `lines` holds C strings in a row. */
static int add_lines(struct profile *profile, enum profile_text text, const struct buffer *lines)
{
	const char *first = (const char *)lines->bytes;
	int r = 0;
	for (size_t at = 0; at < lines->size && r == 0; at += strlen(first + at) + 1)
		r = profile_add_text(profile, text, "%s", first + at);
	return r;
}

/* The reason for a profile that has no line at all, where no module gave a better one. */
static int explain_no_lines(const struct loader *loader, struct profile *profile)
{
	for (size_t i = 0; i < profile->n_frames; i++)
		if (profile->frames[i].line)
			return 0;
	if (profile->texts[PROFILE_LINE_ADVICE])
		return 0;
	const char *advice = "the application's code is in no sample, and the framework ships "
			     "without PDBs";
	if (!loader->from_daemon && profile->n_nodes > 1)
		advice = "nettraced did not make this trace; take one with 'nettracectl record'";
	else if (profile_has_own_code(profile) && !loader->has_locations)
		advice = "the trace has no locations, as with history of nettraced 0.1.0; take a "
			 "new one";
	else if (profile_has_own_code(profile))
		advice = "the runtime kept no offsets for the code in these samples";
	return profile_add_text(profile, PROFILE_LINE_ADVICE, "no frame has a line: %s", advice);
}

static int describe(struct loader *loader, const struct view *view, struct profile *profile)
{
	int r = explain_no_lines(loader, profile);
	if (r < 0 || loader->system)
		return r;
	const char *notices = (const char *)loader->summary.notices.bytes;
	bool has_all_symbols = view->symbols && !profile->texts[PROFILE_LINE_ADVICE];
	for (size_t at = 0; at < loader->summary.notices.size && r == 0;
	     at += strlen(notices + at) + 1)
		if (!has_all_symbols || !loader_is_notice_of_offsets(notices + at))
			r = profile_add_text(profile, PROFILE_NOTICES, "%s", notices + at);
	if (r == 0 && view->symbols)
		r = add_lines(profile, PROFILE_NOTICES, symbol_folders_problems(view->symbols));
	if (r == 0 && loader->title.size > 0)
		r = profile_add_text(profile, PROFILE_TITLE, "%s", buffer_string(&loader->title));
	if (r == 0)
		r = add_lines(profile, PROFILE_SOURCES, &loader->sources);
	if (r == 0 && loader->n_sources > LOADER_MAX_SOURCES)
		r = profile_add_text(profile, PROFILE_SOURCES, "and %u more processes",
				     loader->n_sources - LOADER_MAX_SOURCES);
	return r;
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
	profile->facts = (struct profile_facts){
		.start_unix_ns = header->sync_unix_ns + loader->draft_start_ns,
		.duration_ns = MAX(loader_span_ns(loader), profile->facts.duration_ns),
		.interval_ns = header->sampling_rate_ns
				       ?: (loader->system ? SYSTEM_TRACE_DEFAULT_INTERVAL_NS : 0),
		.n_lost_events = loader->summary.n_lost_events,
		.is_system_trace = loader->system,
		.knows_scheduler = loader->from_daemon || loader->system || profile->n_nodes == 1,
	};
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
		return r;
	r = profile_add_thread(profile, &old->profile->threads[was.state_owner]);
	if (r < 0)
		return r;
	thread->state_owner = r;
	r = draft_copy_state(&loader->draft, old, was.state);
	thread->state = MAX(r, NO_STATE);
	return MIN(r, 0);
}

int loader_restart(struct loader *loader, struct problem *problem)
{
	_cleanup_(draft_deinit) struct draft old = loader->draft;
	int r = draft_init(&loader->draft, loader->trace, loader->options.max_items,
			   loader->options.with_timeline);
	loader->draft_start_ns = loader->summary.duration_ns;
	map_clear(&loader->thread_by_tid);
	size_t n_old_threads = TAKE(loader->n_threads, 0);
	for (size_t i = 0; i < n_old_threads && r == 0; i++)
		if (loader->threads[i].named)
			r = copy_thread(loader, &old, loader->threads[i]);
	return r < 0 ? explain(loader, r, problem) : 0;
}
