#include "daemon/export/stream.h"

#include "base/clock.h"
#include "base/hash.h"
#include "bpf/request_probe.h"
#include "daemon/arch/arch.h"

#include <inttypes.h>

/* Ticks are snapped to a grid, so a sample may be stamped a little ahead of an event. */
#define TOLERATED_LATENESS_NS NS_PER_MS
#define N_RECENT_FRAMES 2048

struct thread {
	struct sample current; /* holds a reference to its stack */
	const struct function *root;
	uint64_t name_hash;   /* of the name that the trace has for it; or 0 */
	uint64_t labels_hash; /* the same for its labels */
	bool written;	      /* it has a sample in the trace */
};

struct stream {
	struct trace_writer *trace;
	struct nettrace_writer *nettrace;
	bool managed_only, with_causes, congested;
	struct map threads;
	size_t n_held_frames; /* in the threads' current stacks */
	uint64_t latest_ns;   /* of all that was added, dropped or not */
	uint64_t n_dropped, n_late;
	uint64_t addresses[NETTRACE_STACK_MAX_FRAMES];
	/* A cache in front of the trace's map of addresses, as a few frames are in most stacks. */
	struct recent_frame {
		uint64_t hash, address;
	} recent[N_RECENT_FRAMES];
};

_Static_assert(STACK_MAX_FRAMES + 2 <= NETTRACE_STACK_MAX_FRAMES, "room for a leaf and a root");

int stream_new(struct stream **out, struct buffer *output, const struct stream_options *options)
{
	_cleanup_free_ struct stream *stream = calloc(1, sizeof(*stream));
	if (!stream)
		return -ENOMEM;
	const struct trace_process process = {
		.command_line = options->command_line,
		.os = STREAM_OS,
		.architecture = ARCH_DOTNET_NAME,
	};
	int r = trace_writer_new(&stream->trace, output, &options->header, &process);
	if (r < 0)
		return r;
	stream->nettrace = trace_writer_nettrace(stream->trace);
	stream->managed_only = options->managed_only;
	stream->with_causes = options->with_causes;
	*out = TAKE_PTR(stream);
	return 0;
}

static size_t count_frames(const struct sample *sample)
{
	return sample->stack ? sample->stack->n_frames : 0;
}

static void thread_free(struct stream *stream, struct thread *thread)
{
	stream->n_held_frames -= count_frames(&thread->current);
	stack_unref(thread->current.stack);
	free(thread);
}

void stream_free(struct stream *stream)
{
	MAP_FOREACH(entry, &stream->threads)
		thread_free(stream, entry->pointer);
	map_deinit(&stream->threads);
	trace_writer_free(stream->trace);
	free(stream);
}

size_t stream_held_bytes(const struct stream *stream)
{
	return sizeof(*stream) + trace_writer_held_bytes(stream->trace) +
	       stream->threads.capacity * sizeof(struct map_entry) +
	       stream->threads.count * (sizeof(struct thread) + sizeof(struct stack)) +
	       stream->n_held_frames * sizeof(struct frame *);
}

struct trace_writer *stream_trace(const struct stream *stream)
{
	return stream->trace;
}

struct nettrace_writer *stream_nettrace(const struct stream *stream)
{
	return stream->nettrace;
}

void stream_add_source(struct stream *stream, const struct process_info *process,
		       const struct runtime_info *runtime)
{
	char pid[16], pod[sizeof(process->pod_namespace) + sizeof(process->pod_name)];
	char runtime_text[sizeof(runtime->name) + sizeof(runtime->version)];
	snprintf(pid, sizeof(pid), "%d", process->pid);
	snprintf(pod, sizeof(pod), "%s%s%s", process->pod_namespace,
		 *process->pod_namespace ? "/" : "",
		 *process->pod_name ? process->pod_name : process->pod_id);
	snprintf(runtime_text, sizeof(runtime_text), "%s%s%s", runtime->name,
		 *runtime->version ? " " : "", runtime->version);
	trace_writer_add_source(stream->trace, &(struct trace_source){ .name = process->name,
								       .pid = pid,
								       .host = process->host,
								       .pod = pod,
								       .runtime = runtime_text,
								       .build = runtime->build });
}

void stream_add_thread(struct stream *stream, uint64_t time_ns, uint32_t tid, uint32_t source,
		       const struct process_info *main_of)
{
	struct trace_thread thread = { .tid = tid, .source = source };
	if (main_of)
		thread.start_unix_ns =
			clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME) +
			main_of->start_ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
	if (stream->with_causes)
		trace_writer_add_thread(stream->trace, time_ns, &thread);
}

static inline uint64_t address_of(struct stream *stream, const struct frame *frame)
{
	struct recent_frame *recent = &stream->recent[frame->hash % N_RECENT_FRAMES];
	if (recent->hash != frame->hash || !recent->address)
		*recent = (struct recent_frame){ frame->hash,
						 trace_writer_address(stream->trace, frame) };
	return recent->address;
}

static bool shows(const struct stream *stream, const struct frame *frame)
{
	enum frame_kind kind = frame->function->kind;
	return kind == FRAME_MANAGED || kind == FRAME_MARKER ||
	       (kind != FRAME_LABEL && !stream->managed_only);
}

/* Where the label is that the async callers follow; without one, the stack's length. */
static size_t count_own_frames(const struct stack *stack)
{
	size_t n_frames = stack ? stack->n_frames : 0;
	for (size_t i = n_frames; i-- > n_frames - MIN(n_frames, MAX_ASYNC_CALLERS + 2);)
		if (stack->frames[i]->function->kind == FRAME_LABEL)
			return strcmp(stack->frames[i]->function->scope, LABEL_ASYNC_CALLERS)
				       ? n_frames
				       : i;
	return n_frames;
}

static uint32_t sample_stack_id(struct stream *stream, const struct sample *sample,
				const struct function *root)
{
	if (sample->activity == ACTIVITY_ENDED)
		return 0;
	const struct stack *stack = sample->stack;
	uint64_t hash = hash_mix(stack ? stack->hash : 0, sample->activity);
	hash = hash_mix(hash, root ? root->hash : 0);
	uint32_t id = nettrace_writer_find_stack(stream->nettrace, hash);
	if (id)
		return id;

	size_t count = 0;
	uint64_t leaf = trace_writer_activity_address(stream->trace, sample->activity);
	if (leaf)
		stream->addresses[count++] = leaf;
	for (size_t i = 0, n_own = count_own_frames(stack); i < n_own; i++)
		if (shows(stream, stack->frames[i]))
			stream->addresses[count++] = address_of(stream, stack->frames[i]);
	if (root)
		stream->addresses[count++] = address_of(stream, &root->frame);
	/* Readers take a sample without frames for its thread's end, and would drop its time. */
	static const struct function no_stack =
		MARKER_FUNCTION(no_stack, UINT64_C(0x6e6f737461636b), TRACE_NO_STACK);
	if (count == 0 && stream->managed_only)
		stream->addresses[count++] = address_of(stream, &no_stack.frame);
	return nettrace_writer_add_stack(stream->nettrace, hash, stream->addresses, count);
}

static uint32_t callers_stack_id(struct stream *stream, const struct frame *const *frames,
				 size_t count, const struct function *root)
{
	uint64_t hash = hash_mix(count, root ? root->hash : 0);
	for (size_t i = 0; i < count; i++)
		hash = hash_mix(hash, frames[i]->hash);
	uint32_t id = nettrace_writer_find_stack(stream->nettrace, hash);
	if (id)
		return id;
	for (size_t i = 0; i < count; i++)
		stream->addresses[i] = address_of(stream, frames[i]);
	if (root)
		stream->addresses[count++] = address_of(stream, &root->frame);
	return nettrace_writer_add_stack(stream->nettrace, hash, stream->addresses, count);
}

/* A sample's stack and labels, as the trace has them. */
struct written_stack {
	uint32_t id;
	struct labels labels;
	uint64_t labels_hash; /* 0 for none */
	char callers[24];     /* the value of LABEL_ASYNC_CALLERS */
};

static void write_callers(struct stream *stream, const struct sample *sample,
			  const struct function *root, size_t n_own, struct written_stack *out)
{
	const struct frame *const *frames = sample->stack->frames;
	size_t n_callers = sample->stack->n_frames - n_own - 1, n_replaced = root != NULL;
	size_t n_outer = strtoul(frames[n_own]->function->name, NULL, 10);
	for (size_t i = n_own - MIN(n_outer, n_own); i < n_own; i++)
		n_replaced += shows(stream, frames[i]);
	uint32_t id = callers_stack_id(stream, frames + n_own + 1, n_callers, root);
	/* A new stack can make the trace forget all earlier ones, and start its ids again. */
	out->id = sample_stack_id(stream, sample, root);
	snprintf(out->callers, sizeof(out->callers), "%u %zu", id, n_replaced);
	out->labels.items[out->labels.count++] =
		(struct label){ LABEL_ASYNC_CALLERS, out->callers };
	out->labels_hash = hash_mix(hash_mix(out->labels_hash, id), n_replaced);
}

static void write_stack(struct stream *stream, const struct sample *sample,
			const struct function *root, struct written_stack *out)
{
	const struct stack *stack = sample->stack;
	struct labels *labels = &out->labels;
	out->id = sample_stack_id(stream, sample, root);
	out->labels_hash = labels->count = 0;
	if (!stream->with_causes || !stack)
		return;
	size_t n_own = count_own_frames(stack);
	while (labels->count < MIN(n_own, MAX_LABELS - 1)) {
		const struct function *label = stack->frames[labels->count]->function;
		if (label->kind != FRAME_LABEL)
			break;
		labels->items[labels->count++] = (struct label){ label->scope, label->name };
		out->labels_hash = hash_mix(out->labels_hash, label->hash);
	}
	if (n_own < stack->n_frames)
		write_callers(stream, sample, root, n_own, out);
}

static enum sample_type type_of(const struct sample *sample)
{
	bool has_type = sample->activity < ACTIVITY_OFF_CPU;
	return has_type ? sample->type : SAMPLE_TYPE_EXTERNAL;
}

static void name_thread(struct stream *stream, struct thread *thread, const char *name)
{
	/* Equal names of one source share a pointer, but history and live samples do not. */
	if (!name || name == thread->current.thread_name)
		return;
	uint64_t hash = hash_string(1, name);
	if (TAKE(thread->name_hash, hash) != hash)
		trace_writer_name_thread(stream->trace, thread->current.tid, name);
}

static void write_sample(struct stream *stream, struct thread *thread, const struct sample *sample,
			 uint64_t time_ns)
{
	struct written_stack stack;
	write_stack(stream, sample, thread->root, &stack);
	if (TAKE(thread->labels_hash, stack.labels_hash) != stack.labels_hash)
		trace_writer_label_thread(stream->trace, thread->current.tid, &stack.labels);
	trace_writer_add_sample(stream->trace, time_ns, thread->current.tid, type_of(sample),
				stack.id);
	thread->written = true;
}

static void write_marker(struct stream *stream, struct thread *thread, enum activity activity,
			 uint64_t time_ns)
{
	if (thread->written)
		write_sample(stream, thread, &(struct sample){ .activity = activity }, time_ns);
}

static struct thread *find_or_add_thread(struct stream *stream, uint32_t tid)
{
	struct thread *thread = map_get_pointer(&stream->threads, tid);
	if (thread || stream->threads.count >= STREAM_MAX_THREADS)
		return thread;
	thread = calloc(1, sizeof(*thread));
	if (!thread || map_put_pointer(&stream->threads, tid, thread) < 0) {
		free(thread);
		return NULL;
	}
	thread->current = (struct sample){ .tid = tid, .activity = ACTIVITY_OFF_CPU };
	return thread;
}

void stream_add_sample(struct stream *stream, const struct sample *sample,
		       const struct function *root)
{
	stream->latest_ns = MAX(stream->latest_ns, sample->time_ns);
	struct thread *thread = find_or_add_thread(stream, sample->tid);
	if (!thread)
		return stream_drop(stream, 1);
	if (sample->activity == ACTIVITY_ENDED) {
		/* This is written even when congested, as a thread ends only once. */
		write_marker(stream, thread, ACTIVITY_ENDED, sample->time_ns);
		map_remove(&stream->threads, sample->tid);
		return thread_free(stream, thread);
	}
	name_thread(stream, thread, sample->thread_name);
	stream->n_held_frames += count_frames(sample) - count_frames(&thread->current);
	stack_ref(sample->stack);
	stack_unref(thread->current.stack);
	thread->current = *sample;
	thread->root = root;
	if (stream->congested)
		stream_drop(stream, 1);
	else
		write_sample(stream, thread, sample, sample->time_ns);
}

void stream_add_event(struct stream *stream, const struct event *event, uint32_t source,
		      const struct function *root)
{
	if (!stream->with_causes)
		return;
	if (stream->congested)
		return stream_drop(stream, 1);
	struct written_stack stack = { 0 };
	if (event->stack || root)
		write_stack(stream, &(struct sample){ .stack = event->stack }, root, &stack);
	const struct trace_cause cause = { .kind = event->kind,
					   .source = source,
					   .from = event->from_ns,
					   .until = event->until_ns,
					   .tid = event->tid,
					   .thread_name = event->thread_name,
					   .values = event->values,
					   .stack_id = stack.id };
	trace_writer_add_cause(stream->trace, &cause, &stack.labels);
}

static uint32_t event_stack_id(struct stream *stream, const struct forwarded_event *event)
{
	size_t n_frames = MIN(event->n_frames, NETTRACE_STACK_MAX_FRAMES);
	uint64_t hash = n_frames;
	for (size_t i = 0; i < n_frames; i++) {
		const struct event_frame *frame = &event->frames[i];
		hash = hash_mix(hash, frame->function ? frame->function->hash : frame->address);
	}
	uint32_t id = nettrace_writer_find_stack(stream->nettrace, hash);
	if (id)
		return id;
	size_t count = 0;
	for (size_t i = 0; i < n_frames; i++) {
		const struct event_frame *frame = &event->frames[i];
		if (!frame->function)
			stream->addresses[count++] = frame->address;
		else if (shows(stream, &frame->function->frame))
			stream->addresses[count++] = address_of(stream, &frame->function->frame);
	}
	return nettrace_writer_add_stack(stream->nettrace, hash, stream->addresses, count);
}

void stream_add_forwarded(struct stream *stream, const struct forwarded_event *event)
{
	struct nettrace_event written = event->event;
	stream->latest_ns = MAX(stream->latest_ns, written.time);
	if (stream->congested)
		return stream_drop(stream, 1);
	if (written.time + TOLERATED_LATENESS_NS < nettrace_writer_time(stream->nettrace))
		stream->n_late++;
	written.stack_id = event->n_frames > 0 ? event_stack_id(stream, event) : 0;
	nettrace_writer_add_event(stream->nettrace, &written);

	if (!event->takes_weight)
		return;

	/*
	 * A thread that has never been sampled counts as off the CPU. It is not added to the map,
	 * because no sample might ever end it, and it would then last until the end of the trace.
	 */
	struct thread unsampled = { .current = { .tid = (uint32_t)written.tid,
						 .activity = ACTIVITY_OFF_CPU } };
	struct thread *thread =
		map_get_pointer(&stream->threads, unsampled.current.tid) ?: &unsampled;
	write_sample(stream, thread, &thread->current, written.time);
}

void stream_end_threads(struct stream *stream, uint64_t time_ns, enum activity activity)
{
	MAP_FOREACH(entry, &stream->threads) {
		write_marker(stream, entry->pointer, activity, time_ns);
		thread_free(stream, entry->pointer);
	}
	map_clear(&stream->threads);
}

void stream_set_congested(struct stream *stream, bool congested, uint64_t time_ns)
{
	if (stream->congested == congested)
		return;
	stream->congested = congested;
	time_ns = MAX(time_ns, stream->latest_ns);
	MAP_FOREACH(entry, &stream->threads) {
		struct thread *thread = entry->pointer;
		if (congested)
			write_marker(stream, thread, ACTIVITY_LOST, time_ns);
		else
			write_sample(stream, thread, &thread->current, time_ns);
	}
}

bool stream_congested(const struct stream *stream)
{
	return stream->congested;
}

void stream_drop(struct stream *stream, uint64_t n_events)
{
	stream->n_dropped += n_events;
	nettrace_writer_add_loss(stream->nettrace, n_events);
}

uint64_t stream_n_dropped(const struct stream *stream)
{
	return stream->n_dropped;
}

void stream_finish(struct stream *stream)
{
	stream_end_threads(stream, stream->latest_ns, ACTIVITY_ENDED);
	if (stream->n_dropped > 0)
		trace_writer_add_notice(stream->trace,
					"%" PRIu64 " events were lost because the client did not "
					"keep up; read faster, ask for less or use a larger buffer",
					stream->n_dropped);
	if (stream->n_late > 0)
		trace_writer_add_notice(stream->trace,
					"%" PRIu64 " of the runtime's events arrived too late for "
					"their place, and carry a later time than their own",
					stream->n_late);
	nettrace_writer_finish(stream->nettrace);
}
