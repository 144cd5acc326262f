/*
 * The daemon names a frame before using it, but the runtime names its code at the end of the
 * stream. So samples go into a draft, in which such a frame is only an address, and
 * loader_make_profile() copies the draft under the real names.
 */
#include "cli/profile/loader.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/cursor.h"
#include "base/hash.h"
#include "proto/trace_reader.h"

#define UNKNOWN_FRAME "[unknown]"
#define PAGE_SHIFT 12
#define UNLOAD_MAX_PAGES 256
#define NO_STATE (-1)

struct unnamed_frame {
	uint64_t address, first_seen; /* both 0 for a frame that has its name */
};

struct thread {
	uint32_t tid;
	int state;
	uint64_t since_ns;
};

struct loader {
	struct loader_options options;
	struct loader_summary summary;
	struct nettrace_reader *nettrace;
	struct trace_reader *trace;
	char *title;
	bool from_daemon;

	struct profile *draft;
	uint64_t draft_start_ns;       /* since the start of the trace, as all times here */
	struct unnamed_frame *unnamed; /* by frame of the draft */
	size_t unnamed_capacity;
	struct thread *threads;
	size_t n_threads, threads_capacity;
	struct map thread_by_tid, frame_by_code, state_by_stack; /* each holds the index plus one */
	struct map unloads_by_page; /* an address may be another method's after an unload */
	struct buffer name;
};

int loader_new(struct loader **out, const struct loader_options *options)
{
	_cleanup_(loader_freep) struct loader *loader = calloc(1, sizeof(*loader));
	if (!loader || nettrace_reader_new(&loader->nettrace) < 0 ||
	    trace_reader_new(&loader->trace) < 0 ||
	    profile_new(&loader->draft, options->max_items, options->with_timeline) < 0)
		return -ENOMEM;
	loader->options = *options;
	*out = TAKE_PTR(loader);
	return 0;
}

void loader_free(struct loader *loader)
{
	nettrace_reader_freep(&loader->nettrace);
	trace_reader_freep(&loader->trace);
	profile_freep(&loader->draft);
	buffer_deinit(&loader->summary.notices);
	buffer_deinit(&loader->name);
	map_deinit(&loader->thread_by_tid);
	map_deinit(&loader->frame_by_code);
	map_deinit(&loader->state_by_stack);
	map_deinit(&loader->unloads_by_page);
	free(loader->title);
	free(loader->unnamed);
	free(loader->threads);
	free(loader);
}

const struct loader_summary *loader_summary(const struct loader *loader)
{
	return &loader->summary;
}

uint64_t loader_span_ns(const struct loader *loader)
{
	return loader->summary.duration_ns - loader->draft_start_ns;
}

static int add_named_frame(struct loader *loader, struct profile *profile, uint64_t address,
			   uint64_t time)
{
	static const enum frame_kind kinds[] = {
		[TRACE_FRAME_MANAGED] = FRAME_MANAGED,
		[TRACE_FRAME_NATIVE] = FRAME_NATIVE,
		[TRACE_FRAME_KERNEL] = FRAME_KERNEL,
		[TRACE_FRAME_MARKER] = FRAME_OTHER,
	};
	struct trace_function function;
	if (!trace_reader_find_function(loader->trace, address, time, &function))
		return profile_add_frame(profile, UNKNOWN_FRAME, FRAME_OTHER);
	buffer_clear(&loader->name);
	trace_function_text(&loader->name, &function);
	const char *name = buffer_string(&loader->name);
	return loader->name.failed ? -ENOMEM
				   : profile_add_frame(profile, name, kinds[function.kind]);
}

static int add_draft_frame(struct loader *loader, uint64_t address, uint64_t time)
{
	bool is_named = address >= TRACE_ADDRESS_BASE || address == 0;
	uint64_t n_unloads = map_get(&loader->unloads_by_page, address >> PAGE_SHIFT);
	uint64_t code = hash_mix(hash_mix(0, address), n_unloads);
	uint64_t known = map_get(&loader->frame_by_code, code);
	if (known)
		return (int)known - 1;
	if (loader->frame_by_code.count >= loader->options.max_items)
		return -E2BIG;

	char placeholder[24];
	snprintf(placeholder, sizeof(placeholder), "\xff%jx", (uintmax_t)code);
	int frame = is_named ? add_named_frame(loader, loader->draft, address, time)
			     : profile_add_frame(loader->draft, placeholder, FRAME_MANAGED);
	if (frame < 0)
		return frame;
	if (ARRAY_RESERVE(loader->unnamed, loader->unnamed_capacity, (size_t)frame + 1) < 0 ||
	    map_put(&loader->frame_by_code, code, frame + 1) < 0)
		return -ENOMEM;
	loader->unnamed[frame] = (struct unnamed_frame){ is_named ? 0 : address, time };
	loader->from_daemon |= address >= TRACE_ADDRESS_BASE;
	return frame;
}

static enum profile_activity activity_of(const struct profile_frame *leaf)
{
	for (int activity = PROFILE_RUNNING + 1; activity < N_PROFILE_ACTIVITIES; activity++)
		if (leaf->kind == FRAME_OTHER &&
		    !strcmp(leaf->name, profile_activity_frame(activity)))
			return activity;
	return PROFILE_RUNNING;
}

static int add_sample_state(struct loader *loader, const struct nettrace_item *item,
			    enum profile_mode mode)
{
	uint64_t key = (uint64_t)item->event.stack_id * N_PROFILE_MODES + mode;
	uint64_t known = map_get(&loader->state_by_stack, key);
	if (known && item->n_frames > 0)
		return (int)known - 1;

	struct profile_state state = { .node = PROFILE_ROOT, .mode = mode };
	for (size_t i = item->n_frames; i-- > 0;) {
		int r = add_draft_frame(loader, item->stack[i], item->event.time);
		if (r >= 0 && i == 0 && (state.activity = activity_of(&loader->draft->frames[r])))
			break;
		if (r >= 0)
			r = profile_add_node(loader->draft, state.node, r);
		if (r < 0)
			return r;
		state.node = r;
	}
	int index = profile_add_state(loader->draft, state);
	if (index >= 0 && item->n_frames > 0 &&
	    map_put(&loader->state_by_stack, key, index + 1) < 0)
		return -ENOMEM;
	return index;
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
	return profile_add_time(loader->draft, thread->state, thread->tid,
				from_ns - loader->draft_start_ns,
				thread->since_ns - loader->draft_start_ns);
}

static int add_sample(struct loader *loader, const struct nettrace_item *item,
		      enum trace_sample_type type)
{
	const struct nettrace_header *header = nettrace_reader_header(loader->nettrace);
	if (item->event.time <= header->sync_ticks)
		return 0;
	unsigned __int128 ns = (unsigned __int128)(item->event.time - header->sync_ticks) *
			       NS_PER_SECOND / MAX(header->ticks_per_second, 1);
	uint64_t now_ns = MIN(ns, (unsigned __int128)INT64_MAX);
	loader->summary.n_samples++;
	loader->summary.duration_ns = MAX(loader->summary.duration_ns, now_ns);
	if (loader->options.max_items == 0)
		return 0;

	struct thread *thread;
	int r = find_thread(loader, item->event.tid, &thread);
	if (r == 0)
		r = advance_thread(loader, thread, now_ns);
	if (r < 0)
		return r;
	/* The daemon closes a thread with a stackless sample; its id may be used again later. */
	if (item->n_frames == 0 && loader->from_daemon) {
		thread->state = NO_STATE;
		return 0;
	}
	r = add_sample_state(loader, item, (enum profile_mode)type);
	thread->state = MAX(r, NO_STATE);
	return MIN(r, 0);
}

static int note_unload(struct loader *loader, const struct nettrace_item *item)
{
	struct cursor in = cursor_over(item->event.payload, item->event.payload_size);
	cursor_take(&in, 2 * sizeof(uint64_t)); /* the method's and the module's ids */
	uint64_t start = cursor_u64(&in), size = cursor_u32(&in);
	if (in.failed || start >= TRACE_ADDRESS_BASE || loader->from_daemon)
		return 0;
	uint64_t first = start >> PAGE_SHIFT;
	uint64_t last = MIN((start + size) >> PAGE_SHIFT, first + UNLOAD_MAX_PAGES);
	for (uint64_t page = first; page <= last; page++)
		if (map_put(&loader->unloads_by_page, page,
			    map_get(&loader->unloads_by_page, page) + 1) < 0)
			return -ENOMEM;
	map_deinit(&loader->state_by_stack);
	return loader->unloads_by_page.count > loader->options.max_items ? -E2BIG : 0;
}

static int add_item(struct loader *loader, const struct nettrace_item *item)
{
	struct loader_summary *summary = &loader->summary;
	summary->n_lost_events += item->n_lost;
	if (item->kind == NETTRACE_SEQUENCE_POINT)
		map_deinit(&loader->state_by_stack);
	struct trace_item meaning;
	int r = trace_reader_add(loader->trace, item, &meaning);
	if (r < 0 || item->kind != NETTRACE_EVENT)
		return r;

	switch (meaning.kind) {
	case TRACE_SAMPLE:
		return add_sample(loader, item, meaning.sample_type);
	case TRACE_NOTICE:
		if (summary->n_notices++ < LOADER_MAX_NOTICES)
			buffer_append(&summary->notices, meaning.text, strlen(meaning.text) + 1);
		return summary->notices.failed ? -ENOMEM : 0;
	case TRACE_PROCESS:
		return loader->title || (loader->title = strdup(meaning.text)) ? 0 : -ENOMEM;
	case TRACE_OTHER:
		break;
	}
	summary->n_other_events += strcmp(item->metadata->provider, TRACE_PROVIDER_RUNDOWN) != 0;
	bool is_unload = item->metadata->event_id == TRACE_EVENT_METHOD_END &&
			 !strcmp(item->metadata->provider, TRACE_PROVIDER_RUNTIME);
	return is_unload && loader->options.max_items > 0 ? note_unload(loader, item) : 0;
}

static int explain(const struct loader *loader, int r, struct problem *problem)
{
	if (r == -ENOMEM)
		return problem_no_memory(problem);
	return problem_fail(
		problem, -E2BIG,
		"the trace is too varied to add up (the limits are %zu distinct calls and %d "
		"frames a stack); take a shorter range, or keep it as .nettrace",
		loader->options.max_items, PROFILE_MAX_DEPTH);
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
	loader->summary.ended = nettrace_reader_ended(loader->nettrace);
	if (r == -ENOMEM)
		return problem_no_memory(problem);
	return r < 0 ? problem_fail(problem, r, "%s", nettrace_reader_error(loader->nettrace)) : 0;
}

static int name_draft(struct loader *loader, bool managed_only, struct profile *profile)
{
	const struct profile *draft = loader->draft;
	_cleanup_free_ uint32_t *frame_map = calloc(draft->n_frames + 1, sizeof(*frame_map));
	_cleanup_free_ uint32_t *node_map = calloc(draft->n_nodes, sizeof(*node_map));
	if (!frame_map || !node_map)
		return -ENOMEM;
	for (size_t i = 0; i < draft->n_frames; i++) {
		const struct unnamed_frame *unnamed = &loader->unnamed[i];
		int r = unnamed->address ? add_named_frame(loader, profile, unnamed->address,
							   unnamed->first_seen)
					 : profile_add_frame(profile, draft->frames[i].name,
							     draft->frames[i].kind);
		if (r < 0)
			return r;
		frame_map[i] = r;
	}
	for (size_t node = 1; node < draft->n_nodes; node++) {
		uint32_t parent = node_map[draft->nodes[node].parent];
		uint32_t frame = frame_map[draft->nodes[node].frame];
		enum frame_kind kind = profile->frames[frame].kind;
		bool is_hidden = managed_only && (kind == FRAME_NATIVE || kind == FRAME_KERNEL);
		int r = is_hidden ? (int)parent : profile_add_node(profile, parent, frame);
		if (r < 0)
			return r;
		node_map[node] = r;
	}
	return profile_take_times(profile, draft, node_map);
}

int loader_make_profile(struct loader *loader, bool managed_only, struct profile **out,
			struct problem *problem)
{
	const struct nettrace_header *header = nettrace_reader_header(loader->nettrace);
	if (!header)
		return problem_fail(problem, -EBADMSG, "the trace ends before its header does");
	/* Where a stream of the daemon's stops short, each thread is still where it last was. */
	int r = 0;
	for (size_t i = 0; i < loader->n_threads && loader->from_daemon && r == 0; i++)
		r = advance_thread(loader, &loader->threads[i], loader->summary.duration_ns);

	_cleanup_(profile_freep) struct profile *profile = NULL;
	if (r == 0)
		r = profile_new(&profile, loader->options.max_items, false);
	if (r == 0)
		r = name_draft(loader, managed_only, profile);
	if (r == 0 && loader->title && !(profile->title = strdup(loader->title)))
		r = -ENOMEM;
	if (r < 0)
		return explain(loader, r, problem);
	profile->facts = (struct profile_facts){
		.start_unix_ns = header->sync_unix_ns + loader->draft_start_ns,
		.duration_ns = loader_span_ns(loader),
		.interval_ns = header->sampling_rate_ns,
		.n_lost_events = loader->summary.n_lost_events,
		.knows_scheduler = loader->from_daemon || profile->n_nodes == 1,
	};
	*out = TAKE_PTR(profile);
	return 0;
}

static int carry_state(struct loader *loader, const struct profile *old, uint32_t index)
{
	struct profile_state state = old->states[index];
	uint32_t path[PROFILE_MAX_DEPTH], depth = 0;
	for (; state.node != PROFILE_ROOT; state.node = old->nodes[state.node].parent)
		path[depth++] = old->nodes[state.node].frame;
	while (depth-- > 0) {
		const struct profile_frame *frame = &old->frames[path[depth]];
		int r = profile_add_frame(loader->draft, frame->name, frame->kind);
		if (r >= 0) {
			loader->unnamed[r] = (struct unnamed_frame){ 0 };
			r = profile_add_node(loader->draft, state.node, r);
		}
		if (r < 0)
			return r;
		state.node = r;
	}
	return profile_add_state(loader->draft, state);
}

int loader_restart(struct loader *loader, struct problem *problem)
{
	_cleanup_(profile_freep) struct profile *old = TAKE_PTR(loader->draft);
	if (profile_new(&loader->draft, old->max_items, loader->options.with_timeline) < 0)
		return problem_no_memory(problem);
	loader->draft_start_ns = loader->summary.duration_ns;
	map_clear(&loader->frame_by_code);
	map_clear(&loader->state_by_stack);
	map_clear(&loader->thread_by_tid);
	size_t n_old_threads = TAKE(loader->n_threads, 0);
	for (size_t i = 0; i < n_old_threads; i++) {
		struct thread was = loader->threads[i], *thread;
		if (was.state == NO_STATE)
			continue;
		int r = was.state = carry_state(loader, old, was.state);
		if (r >= 0)
			r = find_thread(loader, was.tid, &thread);
		if (r < 0)
			return explain(loader, r, problem);
		*thread = was;
	}
	return 0;
}
