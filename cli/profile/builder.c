#include "cli/profile/builder.h"

#include "base/array.h"
#include "base/clock.h"
#include "cli/profile/cause_reader.h"

#define NO_STATE (-1)
#define UNSORTED_MAX (1 << 20)
/* Long before the range, a draft that has grown this much is thrown away. */
#define UNWANTED_NODES_MAX 65536
#define UNWANTED_BEFORE_NS (30 * NS_PER_SECOND)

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

struct builder {
	struct builder_context *context;
	struct draft draft;
	struct cause_reader causes;
	struct lock_waits lock_waits;
	uint64_t start_ns, latest_ns;
	uint64_t followed_tid; /* or 0 */
	struct thread *threads;
	size_t n_threads, threads_capacity;
	struct map thread_by_tid; /* the index plus one */
	/* The runtime writes one thread's events after another's; they are sorted here. */
	struct state_change *changes;
	size_t n_changes, changes_capacity;
};

/* The old draft is left to the caller. */
static int start_draft(struct builder *builder, uint64_t start_ns)
{
	const struct builder_context *context = builder->context;
	int r = draft_init(&builder->draft, context->trace, context->max_items, context->timeline);
	builder->draft.merges_processes = context->slice.merges_processes;
	builder->start_ns = builder->latest_ns = start_ns;
	cause_reader_deinit(&builder->causes);
	lock_waits_deinit(&builder->lock_waits);
	builder->causes.profile = builder->lock_waits.profile = builder->draft.profile;
	builder->lock_waits.is_sliced = context->slice.thread || context->slice.endpoint;
	builder->causes.lists_requests = context->lists_requests;
	return r;
}

int builder_new(struct builder **out, struct builder_context *context, uint64_t start_ns)
{
	_cleanup_(builder_freep) struct builder *builder = calloc(1, sizeof(*builder));
	if (!builder)
		return -ENOMEM;
	builder->context = context;
	if (start_draft(builder, start_ns) < 0)
		return -ENOMEM;
	*out = TAKE_PTR(builder);
	return 0;
}

void builder_free(struct builder *builder)
{
	cause_reader_deinit(&builder->causes);
	lock_waits_deinit(&builder->lock_waits);
	draft_deinit(&builder->draft);
	map_deinit(&builder->thread_by_tid);
	free(builder->threads);
	free(builder->changes);
	free(builder);
}

struct draft *builder_draft(struct builder *builder)
{
	return &builder->draft;
}

uint64_t builder_start_ns(const struct builder *builder)
{
	return builder->start_ns;
}

uint64_t builder_span_ns(const struct builder *builder)
{
	return builder->latest_ns - builder->start_ns;
}

static uint64_t time_in_draft(const struct builder *builder, uint64_t time_ns)
{
	return time_ns - MIN(builder->start_ns, time_ns);
}

static int find_thread(struct builder *builder, uint64_t tid, struct thread **out)
{
	uint64_t known = map_get(&builder->thread_by_tid, tid);
	if (!known) {
		known = builder->n_threads + 1;
		if (known > builder->context->max_items)
			return -E2BIG;
		if (ARRAY_RESERVE(builder->threads, builder->threads_capacity, known) < 0 ||
		    map_put(&builder->thread_by_tid, tid, known) < 0)
			return -ENOMEM;
		builder->threads[builder->n_threads++] =
			(struct thread){ .tid = (uint32_t)tid, .state = NO_STATE };
	}
	*out = &builder->threads[known - 1];
	return 0;
}

static int advance_thread(struct builder *builder, struct thread *thread, uint64_t now_ns)
{
	struct profile *profile = builder->draft.profile;
	uint64_t from_ns = time_in_draft(builder, thread->since_ns);
	thread->since_ns = MAX(thread->since_ns, now_ns);
	uint64_t until_ns = time_in_draft(builder, thread->since_ns);
	if (thread->state == NO_STATE)
		return 0;
	int r = profile_add_time(profile, thread->state, thread->state_owner, from_ns, until_ns);
	return r == 0 && thread->tid == builder->followed_tid
		       ? profile_add_main_span(profile, thread->state, from_ns, until_ns)
		       : r;
}

static int update_locks(struct builder *builder, const struct thread *thread)
{
	const struct lock_user user = { thread->tid, thread->state, thread->state_owner,
					thread->locks,
					.has_ended = thread->named == PROFILE_NO_THREAD };
	return lock_waits_update(&builder->lock_waits, &user,
				 time_in_draft(builder, thread->since_ns));
}

static int compare_changes(const void *left, const void *right)
{
	const struct state_change *a = left, *b = right;
	if (a->time_ns != b->time_ns)
		return a->time_ns < b->time_ns ? -1 : 1;
	return a->order < b->order ? -1 : 1;
}

static int apply_change(struct builder *builder, const struct state_change *change)
{
	struct thread *thread;
	int r = find_thread(builder, change->tid, &thread);
	if (r < 0)
		return r;
	uint64_t from_ns = MAX(thread->since_ns, builder->start_ns);
	if (thread->state != NO_STATE && (thread->since_event || !change->is_sample))
		builder->context->event_ns += change->time_ns - MIN(from_ns, change->time_ns);
	r = advance_thread(builder, thread, change->time_ns);
	thread->since_event = !change->is_sample;
	thread->state = change->state;
	thread->state_owner = change->owner;
	return r < 0 || !builder->context->from_daemon ? r : update_locks(builder, thread);
}

static int apply_changes(struct builder *builder)
{
	size_t n_changes = TAKE(builder->n_changes, 0);
	if (n_changes > 1)
		qsort(builder->changes, n_changes, sizeof(*builder->changes), compare_changes);
	int r = 0;
	for (size_t i = 0; i < n_changes && r == 0; i++)
		r = apply_change(builder, &builder->changes[i]);
	return r;
}

static int name_thread(struct builder *builder, struct thread *thread, const char *name)
{
	int r = profile_add_thread(builder->draft.profile,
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
static int add_stack(struct builder *builder, struct nettrace_item item,
		     const struct sample_labels *labels, struct profile_state kind)
{
	if (builder->context->slice.async_callers && labels->has_callers &&
	    labels->n_replaced < item.n_frames) {
		struct nettrace_item callers = item;
		nettrace_reader_find_stack(builder->context->nettrace, labels->callers_id,
					   &callers);
		int r = draft_add_stack(&builder->draft, kind.node, &callers, kind.type,
					ACTIVITY_RUNNING);
		if (r < 0)
			return r;
		kind.node = builder->draft.profile->states[r].node;
		item.n_frames -= labels->n_replaced;
	}
	return draft_add_stack(&builder->draft, kind.node, &item, kind.type, kind.activity);
}

/* Fills in the change's state and owner, unless the slice leaves its thread out. */
static int add_state(struct builder *builder, const struct nettrace_item *item,
		     struct thread *thread, struct profile_state kind, struct state_change *change)
{
	struct profile *profile = builder->draft.profile;
	const struct slice *slice = &builder->context->slice;
	int r = thread->named ? 0 : name_thread(builder, thread, "");
	int owner = r ?: add_owner(profile, thread->named, &thread->labels);
	if (owner < 0 || !slice_takes(slice, &profile->threads[owner]))
		return MIN(owner, 0);
	kind.node = r = slice_add_root(slice, profile, &profile->threads[owner]);
	if (r >= 0)
		r = add_stack(builder, *item, &thread->labels, kind);
	change->state = r;
	change->owner = owner;
	return MIN(r, 0);
}

static int forget_unwanted(struct builder *builder, uint64_t time_ns)
{
	const struct builder_context *context = builder->context;
	bool is_unwanted = context->from_daemon && time_ns + UNWANTED_BEFORE_NS < context->from_ns;
	return is_unwanted && builder->draft.profile->n_nodes >
				       UNWANTED_NODES_MAX +
					       builder->n_threads * PROFILE_MAX_DEPTH / 16
		       ? builder_restart(builder, builder->start_ns)
		       : 0;
}

int builder_add_sample(struct builder *builder, const struct nettrace_item *item, uint64_t time_ns,
		       struct profile_state kind, bool is_sample)
{
	const struct builder_context *context = builder->context;
	struct state_change change = { .time_ns = MIN(time_ns, context->until_ns),
				       .tid = item->event.tid,
				       .order = builder->n_changes,
				       .state = NO_STATE,
				       .is_sample = is_sample };
	if (is_sample)
		builder->latest_ns = MAX(builder->latest_ns, change.time_ns);
	/* In the daemon's trace, builder_settle() ends every thread's time. */
	if (time_ns == 0 || (time_ns > context->until_ns && context->from_daemon))
		return 0;
	struct thread *thread;
	int r = forget_unwanted(builder, time_ns) ?: find_thread(builder, change.tid, &thread);
	if (r < 0)
		return r;
	/* The daemon closes a thread with a stackless sample; its id may be used again later. */
	if (item->n_frames == 0 && context->from_daemon)
		thread->named = PROFILE_NO_THREAD;
	else if (time_ns <= context->until_ns)
		r = add_state(builder, item, thread, kind, &change);
	if (r < 0)
		return r;
	/* In a trace of several processes, each stack's root frame says whose it is. */
	uint64_t root = context->has_several_processes && item->n_frames
				? item->stack[item->n_frames - 1]
				: 0;
	thread->locks = lock_labels_in(thread->labels.locks, root);
	if (ARRAY_RESERVE(builder->changes, builder->changes_capacity, builder->n_changes + 1) < 0)
		return -ENOMEM;
	builder->changes[builder->n_changes++] = change;
	return context->from_daemon || builder->n_changes == UNSORTED_MAX ? apply_changes(builder)
									  : 0;
}

void builder_forget_times(struct builder *builder)
{
	builder->n_changes = 0;
	profile_forget_times(builder->draft.profile);
	for (size_t i = 0; i < builder->n_threads; i++)
		builder->threads[i].state = NO_STATE;
}

int builder_name_thread(struct builder *builder, uint64_t tid, const char *name)
{
	struct thread *thread;
	int r = find_thread(builder, tid, &thread);
	return r < 0 ? r : name_thread(builder, thread, name);
}

int builder_label_thread(struct builder *builder, uint64_t tid, const struct labels *labels)
{
	struct thread *thread;
	int r = find_thread(builder, tid, &thread);
	return r < 0 ? r
		     : sample_labels_read(&builder->context->label_texts, labels, &thread->labels);
}

void builder_follow_start(struct builder *builder, uint64_t tid, uint64_t start_unix_ns)
{
	builder->followed_tid = tid;
	builder->draft.profile->facts.process_start_unix_ns = start_unix_ns;
}

int builder_pass_sequence_point(struct builder *builder)
{
	draft_forget_stack_ids(&builder->draft);
	return apply_changes(builder);
}

/* Returns the profile's thread. An event may come before its thread's first sample. */
static int add_thread_of(struct builder *builder, const struct trace_cause *cause)
{
	struct thread *thread;
	if (cause->tid == 0)
		return PROFILE_NO_THREAD;
	int r = find_thread(builder, cause->tid, &thread);
	if (r < 0 || (thread->named && !*cause->thread_name))
		return r ?: (int)thread->named;
	return profile_add_thread(
		builder->draft.profile,
		&(struct profile_thread){ thread->tid, .name = cause->thread_name });
}

int builder_add_cause(struct builder *builder, const struct nettrace_item *item,
		      const struct trace_item *meaning, uint64_t from_ns, uint64_t until_ns)
{
	struct builder_context *context = builder->context;
	const struct trace_cause *cause = meaning->cause;
	struct profile *profile = builder->draft.profile;
	struct values values = cause->values;
	if (!event_clip_span(cause->kind, &values, &from_ns, &until_ns, context->from_ns,
			     context->until_ns))
		return 0;
	struct sample_labels labels;
	struct nettrace_item stack = *item;
	nettrace_reader_find_stack(context->nettrace, cause->stack_id, &stack);
	int r = sample_labels_read(&context->label_texts, meaning->labels, &labels)
			?: add_thread_of(builder, cause);
	if (r < 0 || (r = add_owner(profile, r, &labels)) < 0)
		return r;
	struct placed_cause placed = {
		.kind = cause->kind,
		.source = cause->source,
		.from_ns = time_in_draft(builder, from_ns),
		.until_ns = time_in_draft(builder, until_ns),
		.values = &values,
		.node = ESTIMATE_LEFT_OUT,
		.thread = r,
	};
	if (slice_takes(&context->slice, &profile->threads[placed.thread])) {
		r = cause->tid || cause->kind == EVENT_AWAIT
			    ? slice_add_root(&context->slice, profile,
					     &profile->threads[placed.thread])
			    : PROFILE_ROOT;
		if (r >= 0)
			r = add_stack(builder, stack, &labels,
				      (struct profile_state){ r, .type = SAMPLE_TYPE_MANAGED });
		if (r < 0)
			return r;
		placed.node = (int)profile->states[r].node;
	}
	return cause_reader_add(&builder->causes, &placed);
}

int builder_settle(struct builder *builder)
{
	int r = apply_changes(builder);
	/* If the daemon's stream ends early, each thread keeps its last state until then. */
	for (size_t i = 0; i < builder->n_threads && builder->context->from_daemon && r == 0; i++)
		r = advance_thread(builder, &builder->threads[i], builder->latest_ns);
	r = r ?: lock_waits_advance(&builder->lock_waits, builder_span_ns(builder));
	return r ?: cause_reader_finish(&builder->causes);
}

/* Carries a live thread over from the old draft, with its name and its present state. */
static int copy_thread(struct builder *builder, const struct draft *old, struct thread was)
{
	struct profile *profile = builder->draft.profile;
	struct thread *thread;
	int r = find_thread(builder, was.tid, &thread);
	if (r < 0)
		return r;
	*thread = was;
	r = name_thread(builder, thread, old->profile->threads[was.named].name);
	if (r < 0 || was.state == NO_STATE)
		return r ?: update_locks(builder, thread);
	r = profile_add_thread(profile, &old->profile->threads[was.state_owner]);
	if (r < 0)
		return r;
	thread->state_owner = r;
	r = draft_copy_state(&builder->draft, old, was.state);
	thread->state = MAX(r, NO_STATE);
	return r < 0 ? r : update_locks(builder, thread);
}

int builder_restart(struct builder *builder, uint64_t start_ns)
{
	_cleanup_(draft_deinit) struct draft old = builder->draft;
	int r = start_draft(builder, start_ns);
	builder->followed_tid = 0;
	map_clear(&builder->thread_by_tid);
	size_t n_old_threads = TAKE(builder->n_threads, 0);
	for (size_t i = 0; i < n_old_threads && r == 0; i++)
		if (builder->threads[i].named)
			r = copy_thread(builder, &old, builder->threads[i]);
	return r;
}
