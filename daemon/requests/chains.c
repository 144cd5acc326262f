#include "daemon/requests/chains.h"

#include "base/hash.h"
#include "daemon/requests/sockets.h"

#define MAX_SEARCHED_WORDS 64 /* of an object, for a reference whose field is not known */
#define CONTINUATION_FIXED_WORDS 4
#define QUEUED "free thread"

/* What one object of a chain says. */
struct step {
	enum chain_state state;
	uint64_t moved_to; /* if it is CHAIN_GONE, or 0 */
	uint64_t awaited;  /* 0 if it is waiting for its turn to run */
	uint64_t request;
	bool is_dangling; /* it awaits an address at which there is no object */
	uint32_t n_frames;
	const struct frame *frames[CHAIN_MAX_FRAMES]; /* innermost first */
};

void chains_deinit(struct chains *chains)
{
	task_types_deinit(&chains->types);
	map_deinit(&chains->wrapped);
	map_deinit(&chains->peers);
}

static const struct task_type *type_of(struct chains *chains, struct heap *heap, uint64_t object)
{
	/* A word that is no reference must not end the walk. */
	uint64_t type;
	return object % sizeof(type) == 0 && memory_read_u64(&heap->memory, object, &type) == 0
		       ? task_types_find(&chains->types, heap, type & OBJECT_TYPE_MASK)
		       : NULL;
}

static uint64_t read_field(struct heap *heap, uint64_t object, enum request_field field)
{
	return heap_word(heap, object + heap->probe->offsets[field]);
}

static bool may_be_object(const struct heap *heap, uint64_t word)
{
	const struct request_probe *probe = heap->probe;
	return word && (!probe->heap_bytes || word - probe->heap_start < probe->heap_bytes);
}

/* `box` is 0 for an iterator, which is awaited itself. */
static void read_machine(struct chains *chains, struct heap *heap, const struct task_type *type,
			 uint64_t machine, uint64_t box, struct step *out)
{
	if (box && type->builder_offset) {
		/* The builder of an `async void` has a context before its task. */
		uint64_t own = heap_word(heap, machine + type->builder_offset);
		if (own != box && heap_word(heap, machine + type->builder_offset + 8) != box) {
			out->moved_to = own;
			return;
		}
	}
	int32_t state =
		type->state_offset ? (int32_t)heap_u32(heap, machine + type->state_offset) : 0;
	out->state = state < 0 ? CHAIN_RUNNING : CHAIN_SUSPENDED;
	out->frames[out->n_frames++] =
		task_type_await_frame(type, heap, type->state_offset ? state : -1);
	out->request = type->request_offset ? heap_word(heap, machine + type->request_offset) : 0;
	/* A method clears each awaiter when it resumes. */
	for (uint32_t i = 0; i < type->n_awaiters && !out->awaited; i++) {
		uint64_t word = heap_word(heap, machine + type->awaiter_offsets[i]);
		if (!may_be_object(heap, word))
			continue;
		out->is_dangling = !type_of(chains, heap, word);
		out->awaited = out->is_dangling ? 0 : word;
	}
}

/* A continuation's type does not name its fields. */
static uint64_t find_request(struct heap *heap, uint64_t continuation)
{
	const __u64 *bases = heap->probe->protocol_bases;
	uint32_t n_words = heap_count_words(heap, heap_type(heap, continuation));
	for (uint32_t i = CONTINUATION_FIXED_WORDS; i < MIN(n_words, MAX_SEARCHED_WORDS); i++) {
		uint64_t word = heap_word(heap, continuation + i * sizeof(word)), type, base;
		if (may_be_object(heap, word) && memory_read_u64(&heap->memory, word, &type) == 0 &&
		    memory_read_u64(&heap->memory, (type & OBJECT_TYPE_MASK) + TYPE_PARENT_OFFSET,
				    &base) == 0 &&
		    base && (base == bases[PROTOCOL_HTTP1] || base == bases[PROTOCOL_HTTP2]))
			return word;
	}
	return 0;
}

/* A continuation keeps an awaiter of a library's own among its fields, and the task points back. */
static uint64_t find_awaited(struct chains *chains, struct heap *heap, uint64_t continuation,
			     uint64_t action)
{
	uint32_t n_words = heap_count_words(heap, heap_type(heap, continuation));
	for (uint32_t i = CONTINUATION_FIXED_WORDS; i < MIN(n_words, MAX_SEARCHED_WORDS); i++) {
		uint64_t word = heap_word(heap, continuation + i * sizeof(word));
		const struct task_type *type =
			may_be_object(heap, word) ? type_of(chains, heap, word) : NULL;
		if (type && type->inner_offset && !type->is_task)
			type = type_of(chains, heap,
				       word = heap_word(heap, word + type->inner_offset));
		if (type && type->is_task && read_field(heap, word, FIELD_TASK_WAITER) == action)
			return word;
	}
	return 0;
}

static void read_runtime_task(struct chains *chains, struct heap *heap, uint64_t task,
			      struct step *out)
{
	uint64_t action = read_field(heap, task, FIELD_TASK_ACTION);
	uint64_t own = read_field(heap, action, FIELD_ACTION_TARGET);
	if (own != task) {
		out->moved_to = own;
		return;
	}
	uint64_t next = read_field(heap, task, FIELD_TASK_STATE);
	out->state = next ? CHAIN_SUSPENDED : CHAIN_RUNNING;
	for (unsigned i = 0; next && i < CHAIN_MAX_FRAMES && !out->request; i++) {
		const struct frame *frame = task_types_resumption(
			&chains->types, heap, read_field(heap, next, FIELD_CONTINUATION_RESUME));
		if (frame)
			out->frames[out->n_frames++] = frame;
		if (frame && function_runs_requests(frame->function))
			out->request = find_request(heap, next);
		if (frame && i == 0)
			out->awaited = find_awaited(chains, heap, next, action);
		if (!frame && i == 0)
			out->awaited = heap_follow(heap, next,
						   heap_type(heap, next) == heap->probe->link_type
							   ? "Task"
							   : "Source");
		next = read_field(heap, next, FIELD_CONTINUATION_NEXT);
	}
}

static bool is_complete(struct heap *heap, const struct task_type *type, uint64_t object)
{
	return type->is_task &&
	       (uint32_t)read_field(heap, object, FIELD_TASK_FLAGS) & TASK_IS_COMPLETE;
}

/* For any type but TASK_OTHER. */
static void read_step(struct chains *chains, struct heap *heap, const struct task_type *type,
		      uint64_t object, struct step *out)
{
	out->state = CHAIN_GONE;
	out->moved_to = out->awaited = out->request = out->n_frames = out->is_dangling = 0;
	if (is_complete(heap, type, object))
		return;
	if (type->kind == TASK_RUNTIME)
		return read_runtime_task(chains, heap, object, out);
	uint64_t machine =
		type->machine_offset ? heap_word(heap, object + type->machine_offset) : object;
	const struct task_type *machine_type = type_of(chains, heap, machine);
	if (machine_type && machine_type->machine_type)
		read_machine(chains, heap, machine_type, machine,
			     type->kind == TASK_BOX ? object : 0, out);
}

static void end_chain(struct chain *chain, const struct frame *marker)
{
	chain->state = CHAIN_SUSPENDED;
	chain->frames[chain->n_frames++] = marker;
}

static const struct frame *find_peer_marker(struct chains *chains, struct heap *heap,
					    uint64_t awaitable)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	buffer_puts(&text, "socket ");
	if (!socket_append_peer(heap, awaitable, &text))
		return NULL;
	uint64_t key = hash_string(0, buffer_string(&text));
	const struct frame *marker = map_get_pointer(&chains->peers, key);
	if (!marker && chains->peers.count < CHAINS_MAX_PEERS) {
		marker = await_marker(heap->context, buffer_string(&text));
		map_put_pointer(&chains->peers, key, marker);
	}
	return marker;
}

/* Returns the next object of the chain, or 0 if this one ends it. */
static uint64_t read_awaitable(struct chains *chains, struct heap *heap,
			       const struct task_type *type, uint64_t object, struct chain *out)
{
	uint32_t flags =
		type->is_task ? read_field(heap, object, FIELD_TASK_FLAGS) : TASK_IS_PROMISE;
	if (flags & TASK_IS_INVOKED) {
		out->state = CHAIN_RUNNING;
		return 0;
	}
	if (flags & TASK_IS_STARTED) {
		end_chain(out, await_marker(heap->context, QUEUED));
		return 0;
	}
	if (type->inner_offset)
		return heap_word(heap, object + type->inner_offset);
	uint64_t inner = type->is_unwrapper ? map_get(&chains->wrapped, object) : 0;
	if (type_of(chains, heap, inner) && read_field(heap, inner, FIELD_TASK_WAITER) == object)
		return inner;
	out->has_gap = type->is_unwrapper;
	end_chain(out, (type->is_socket ? find_peer_marker(chains, heap, object) : NULL)
			       ?: type->marker);
	return 0;
}

/* A task refers to the box that awaits it, or to a go-between such as a delegate or a list. */
static bool may_be_awaited_by(struct chains *chains, struct heap *heap, uint64_t task, uint64_t box)
{
	uint64_t waiter = read_field(heap, task, FIELD_TASK_WAITER);
	if (waiter == box)
		return true;
	const struct task_type *type = type_of(chains, heap, waiter);
	return type && type->kind != TASK_BOX;
}

static enum chain_state judge_inner_step(const struct task_type *type, const struct step *step)
{
	/* A box that is no task is emptied as its method ends, so the chain is being run. */
	return step->state != CHAIN_GONE ? step->state
	       : type->is_task		 ? CHAIN_BROKEN
					 : CHAIN_RUNNING;
}

void chain_read(struct chains *chains, struct heap *heap, uint64_t top, struct chain *out)
{
	struct step step;
	uint64_t object = out->top = top, box = 0;
	bool has_moved = false;
	out->state = CHAIN_GONE;
	out->request = out->n_frames = out->has_gap = 0;
	for (unsigned i = 0; object && i < CHAIN_MAX_TASKS; i++) {
		const struct task_type *type = type_of(chains, heap, object);
		bool is_top = object == out->top;
		if (is_top && (!type || type->kind == TASK_OTHER))
			break;
		if (!type ||
		    (box && type->is_task && !may_be_awaited_by(chains, heap, object, box))) {
			out->state = CHAIN_BROKEN;
			break;
		}
		box = 0;
		if (!is_top && is_complete(heap, type, object))
			return end_chain(out, await_marker(heap->context, QUEUED));
		if (type->kind == TASK_OTHER) {
			object = read_awaitable(chains, heap, type, object, out);
			continue;
		}
		read_step(chains, heap, type, object, &step);
		if (is_top && step.moved_to && !TAKE(has_moved, true)) {
			object = out->top = step.moved_to;
			continue;
		}
		out->state = is_top ? step.state : judge_inner_step(type, &step);
		out->request = is_top ? step.request : out->request;
		if (out->state == CHAIN_SUSPENDED && step.is_dangling)
			out->state = CHAIN_BROKEN;
		if (out->state != CHAIN_SUSPENDED)
			break;
		box = type->kind == TASK_BOX ? object : 0;
		while (step.n_frames > 0 && out->n_frames < CHAIN_MAX_FRAMES)
			out->frames[out->n_frames++] = step.frames[--step.n_frames];
		if (!(object = step.awaited))
			end_chain(out, await_marker(heap->context, QUEUED));
	}
	if (object && out->state == CHAIN_SUSPENDED)
		end_chain(out, await_marker(heap->context, "unknown"));
	if (heap_failed(heap))
		out->state = CHAIN_GONE;
}

/* Each kind of source keeps its waiter in a field of its own, so the waiter must point back. */
static uint64_t search_for_waiter(struct chains *chains, struct heap *heap, uint64_t source)
{
	const struct task_type *type = type_of(chains, heap, source);
	struct step step;
	for (uint32_t i = 1; type && i < MIN(type->n_words, MAX_SEARCHED_WORDS); i++) {
		uint64_t word = heap_word(heap, source + i * sizeof(word));
		const struct task_type *other =
			may_be_object(heap, word) ? type_of(chains, heap, word) : NULL;
		if (!other || other->kind == TASK_OTHER)
			continue;
		read_step(chains, heap, other, word, &step);
		if (step.awaited == source)
			return word;
	}
	return 0;
}

static uint64_t find_waiter(struct chains *chains, struct heap *heap, const struct task_type *type,
			    uint64_t object)
{
	if (!type->is_task)
		return search_for_waiter(chains, heap, object);
	uint64_t waiter = read_field(heap, object, FIELD_TASK_WAITER);
	if (!waiter && type->machine_offset) /* an iterator's */
		return search_for_waiter(chains, heap,
					 heap_word(heap, object + type->machine_offset));
	if (waiter && heap_type(heap, waiter) == heap->probe->link_type)
		return read_field(heap, waiter, FIELD_LINK_WAITER);
	if (waiter && heap_type(heap, waiter) == heap->probe->action_type)
		waiter = read_field(heap, waiter, FIELD_ACTION_TARGET);
	const struct task_type *other = type_of(chains, heap, waiter);
	if (other && other->is_unwrapper && type->kind != TASK_OTHER) {
		if (chains->wrapped.count >= CHAINS_MAX_WRAPPED)
			map_clear(&chains->wrapped);
		map_put(&chains->wrapped, waiter, object);
	}
	return other && (other->is_task || other->kind != TASK_OTHER) ? waiter : 0;
}

bool frame_is_own(const struct frame *frame)
{
	const struct binary *binary = frame && frame->location ? frame->location->binary : NULL;
	return binary && binary->origin != ORIGIN_FRAMEWORK && binary->origin != ORIGIN_PACKAGE;
}

struct chain_top chain_climb(struct chains *chains, struct heap *heap, uint64_t object)
{
	struct chain_top top = { 0 };
	struct step step;
	bool has_forked = false; /* as at a WhenAll() */
	for (unsigned i = 0; i < CHAIN_MAX_TASKS && !top.request; i++) {
		const struct task_type *type = type_of(chains, heap, object);
		if (!type)
			break;
		if (type->kind == TASK_OTHER) {
			has_forked |= top.task && !type->is_unwrapper && !type->inner_offset;
		} else {
			read_step(chains, heap, type, object, &step);
			if (step.state == CHAIN_GONE)
				return (struct chain_top){ 0 };
			top.request = step.request;
			top.task = has_forked && !top.request ? top.task : object;
			for (uint32_t k = 0; k < step.n_frames && !has_forked; k++)
				top.has_own_code |= frame_is_own(step.frames[k]);
		}
		object = find_waiter(chains, heap, type, object);
	}
	return heap_failed(heap) ? (struct chain_top){ 0 } : top;
}

struct stack *chain_stack(const struct chain *chain, const struct frame *label)
{
	const struct frame *frames[ARRAY_SIZE(chain->frames)];
	for (uint32_t i = 0; i < chain->n_frames; i++)
		frames[i] = chain->frames[chain->n_frames - 1 - i];
	return stack_new_with_leaves(&label, label != NULL, frames, chain->n_frames);
}
