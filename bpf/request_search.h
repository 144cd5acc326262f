/*
 * Finds the request that a thread works for, and the async methods that await its work. This must
 * happen with the sample, because most requests are gone a few milliseconds later.
 *
 * No reference leads from a thread to its request, so there are several ways: see request_source.
 * As with thread_probe.h, the same code runs in BPF and, for a parked thread, in the daemon.
 */
#pragma once

#include "bpf/search_by_context.h"

#ifdef PROBE_READER
SEARCH_STEP int holds_request(struct request_search *search, __u64 address)
{
	if (!search)
		return 0;
	__u64 object = peek(search, address, 0);
	if (!is_in_heap(search, object))
		return 0;
	__u64 base = peek(search, type_of_object(search, object), TYPE_PARENT_OFFSET);
	if (!base || (base != search->probe.protocol_bases[PROTOCOL_HTTP1] &&
		      base != search->probe.protocol_bases[PROTOCOL_HTTP2]))
		return 0;
	search->request = object;
	return 1;
}

enum machine_state {
	MACHINE_ABSENT,
	MACHINE_SUSPENDED,
	MACHINE_RUNNING,
};

/*
 * An async method's state machine refers to its task, in a field that follows all its numbers. The
 * number of its state is -1 while it runs.
 */
SEARCH_STEP int judge_machine(struct request_search *search, __u64 start, __u64 count, __u64 task)
{
	if (!search || count - 1 >= 1 << 16)
		return MACHINE_ABSENT;
	if (count > SEARCH_OBJECT_WORDS)
		count = SEARCH_OBJECT_WORDS;
	if (search_read(search, start, search->words,
			PROBE_MASK(count - 1, SEARCH_OBJECT_WORDS - 1) * 8 + 8))
		return MACHINE_ABSENT;
	__u64 carries = 0;
	SEARCH_LOOP
	for (__u64 i = 0; i < SEARCH_OBJECT_WORDS && i < count; i++) {
		__u64 word = search->words[PROBE_MASK(i, SEARCH_OBJECT_WORDS - 1)];
		if (word == task)
			return MACHINE_SUSPENDED + (int)(carries >> 32 & 1);
		carries |= ((word >> 32) + 1) | ((__u64)(__u32)word + 1);
	}
	return MACHINE_ABSENT;
}

SEARCH_STEP int is_running_promise(struct request_search *search, __u64 task, __u64 type)
{
	if (!search)
		return 0;
	__u64 count = count_words(search, type), skipped = search->probe.task_bytes / 8;
	int state = judge_machine(search, task + 8 * skipped, count - skipped, task);
	if (state != MACHINE_ABSENT)
		return state == MACHINE_RUNNING;
	/* In a debug build the state machine is an object of its own. */
	__u64 machine = peek(search, task, 8 * count - 8);
	if (count > skipped && is_in_heap(search, machine))
		state = judge_machine(search, machine,
				      count_words(search, type_of_object(search, machine)), task);
	if (state != MACHINE_ABSENT)
		return state == MACHINE_RUNNING;
	/* A task of the runtime's own async methods holds them only while they are suspended. */
	return search->probe.continuation_type && FOLLOW(search, task, FIELD_TASK_ACTION) &&
	       !FOLLOW(search, task, FIELD_TASK_STATE);
}

PROBE_FUNCTION int is_or_extends(const struct request_search *search, __u64 type, __u64 base)
{
	return type && (type == base || peek(search, type, TYPE_PARENT_OFFSET) == base);
}

PROBE_FUNCTION int is_continuation(const struct request_search *search, __u64 word)
{
	return search->probe.continuation_type && is_in_heap(search, word) &&
	       is_or_extends(search, type_of_object(search, word), search->probe.continuation_type);
}

PROBE_FUNCTION void vote(struct request_search *search, __u64 request)
{
	int slot = search->voted[0] && search->voted[0] != request;
	if (slot == 0) {
		search->voted[0] = request;
		search->votes[0]++;
	} else if (!search->voted[1] || search->voted[1] == request) {
		search->voted[1] = request;
		search->votes[1]++;
	}
}

/* The runtime keeps a running task's next async method on the stack, just before the task. */
SEARCH_STEP int note_continuation(struct request_search *search, __u64 task, __u64 before)
{
	if (!search || !is_continuation(search, before))
		return 0;
	if (task == search->running.task)
		search->running.continuation = before;
	else
		search->rival.continuation = before;
	return 0;
}

/* Takes in a word of the stack that may refer to an object. Returns 1 once the search may end. */
SEARCH_STEP int examine(struct request_search *search, __u64 object, __u64 before)
{
	if (!search)
		return 1;
	if (object == search->running.task || object == search->rival.task)
		return note_continuation(search, object, before);
	if (object == search->last_object)
		return 0;
	if (++search->n_objects > SEARCH_MAX_OBJECTS)
		return 1;
	__u64 type = read_head(search, object);
	if (!type)
		return 0;
	if (type == search->probe.protocol_types[PROTOCOL_HTTP1] ||
	    type == search->probe.protocol_types[PROTOCOL_HTTP2]) {
		vote(search, object);
		return 0;
	}
	search->last_object = object;
	if (search->rival.task || (search->running.task && type != search->running.type))
		return 0;

	const __u32 status = TASK_IS_PROMISE | TASK_IS_COMPLETE | TASK_IS_STARTED | TASK_IS_INVOKED;
	__u32 flags = ((__u32 *)search->words)[PROBE_MASK(
		search->probe.offsets[FIELD_TASK_FLAGS] / 4, SEARCH_HEAD_BYTES / 4 - 1)];
	__u64 waiter = HEAD_WORD(search, FIELD_TASK_WAITER);
	if (is_pending_promise(flags)
		    ? !is_running_promise(search, object, type)
		    : (flags & status) != (TASK_IS_STARTED | TASK_IS_INVOKED) ||
			      !is_or_extends(search, type, search->probe.task_type))
		return 0;
	if (search->running.task)
		search->rival = (struct climb){ object, 0, type, waiter };
	else
		search->running = (struct climb){ object, 0, type, waiter };
	note_continuation(search, object, before);
	return search->request && !search->probe.continuation_type;
}

struct scan {
	struct request_search *search;
	const struct stack_words *words;
	__u64 n_words;
};

SEARCH_STEP int examine_chunk(struct request_search *search, const struct stack_words *words,
			      __u64 first, __u64 n_words)
{
	if (!search || !words)
		return 1;
	SEARCH_LOOP
	for (__u64 i = 0; i < SEARCH_CHUNK_WORDS && first + i < n_words; i++) {
		__u64 word = words->at[PROBE_MASK(first + i, SEARCH_STACK_WORDS - 1)];
		if (is_in_heap(search, word) &&
		    examine(search, word,
			    words->at[PROBE_MASK(first + i - 1, SEARCH_STACK_WORDS - 1)]))
			return 1;
	}
	return 0;
}

static long scan_chunk(__u32 chunk, void *context)
{
	const struct scan *scan = context;
	return examine_chunk(scan->search, scan->words, (__u64)chunk * SEARCH_CHUNK_WORDS,
			     scan->n_words) != 0;
}

SEARCH_STEP int find_among_fields(struct request_search *search, __u64 object, __u64 first,
				  __u64 limit)
{
	if (!search || !search->probe.endpoint_type || search->request)
		return 0;
	__u64 count = count_words(search, type_of_object(search, object));
	SEARCH_LOOP
	for (__u64 i = 0; i < SEARCH_MAX_FIELDS && i < limit && first + i < count; i++)
		if (holds_request(search, object + 8 * (first + i)))
			return 1;
	return 0;
}

PROBE_FUNCTION void add_caller(struct request_search *search, __u64 caller)
{
	__u64 count = PROBE_MASK(search->clues.n_callers, 31);
	if (count >= MAX_ASYNC_CALLERS)
		return;
	search->clues.callers[count] = caller;
	search->clues.n_callers++;
}

/* The task of an async method extends Task<T>, or is one. */
PROBE_FUNCTION int is_box(struct request_search *search, __u64 type)
{
	__u64 *known =
		&search->memory
			 .box_keys[PROBE_MASK(type >> 4 ^ type >> 10, SEARCH_KNOWN_BOXES - 1)];
	if (type && *known == key_of(search, type, 0))
		return 1;
	if (!is_or_extends(search, peek(search, type, TYPE_PARENT_OFFSET), search->probe.task_type))
		return 0;
	*known = key_of(search, type, 0);
	return 1;
}

/* Goes on to the next async method that waits for the task. Returns 1 at the end of the way. */
SEARCH_STEP int climb_once(struct request_search *search)
{
	if (!search)
		return 1;
	struct climb *climb = &search->climb;
	__u64 continuation = climb->continuation;
	if (continuation) {
		add_caller(search, FOLLOW(search, continuation, FIELD_CONTINUATION_RESUME) |
					   CALLER_IS_CONTINUATION);
		climb->continuation = FOLLOW(search, continuation, FIELD_CONTINUATION_NEXT);
		return find_among_fields(search, continuation, 4, SEARCH_MAX_FIELDS);
	}
	/* A state machine's first field is its `this`. The box has up to two fields before it. */
	if (find_among_fields(search, climb->task, search->probe.task_bytes / 8, 4))
		return 1;
	__u64 waiter = climb->waiter, type = read_head(search, waiter);
	if (type && type == search->probe.link_type) {
		climb->task = FOLLOW(search, waiter, FIELD_LINK_WAITER);
		climb->waiter = FOLLOW(search, climb->task, FIELD_TASK_WAITER);
		climb->continuation = FOLLOW(search, waiter, FIELD_CONTINUATION_NEXT);
		return 0;
	}
	/* A library's own awaiter, as MVC has for actions, is given a delegate to the task. */
	int is_action = type && type == search->probe.action_type;
	if (is_action) {
		waiter = FOLLOW(search, waiter, FIELD_ACTION_TARGET);
		type = read_head(search, waiter);
	}
	if (!is_box(search, type))
		return 1;
	add_caller(search, type);
	climb->task = waiter;
	climb->waiter = HEAD_WORD(search, FIELD_TASK_WAITER);
	continuation = is_action ? FOLLOW(search, waiter, FIELD_TASK_STATE) : 0;
	if (is_continuation(search, continuation))
		climb->continuation = continuation;
	return 0;
}

PROBE_FUNCTION void climb_all(struct request_search *search)
{
	SEARCH_LOOP
	for (int i = 0; i < SEARCH_MAX_STEPS && !climb_once(search); i++)
		;
}

/* A stack also holds stale references, so two tasks that may be its own must agree. */
SEARCH_STEP int find_by_task(struct request_search *search)
{
	if (!search || !search->running.task)
		return 0;
	__u64 known = search->request;
	search->clues.running_type = search->running.type;
	search->climb = search->running;
	climb_all(search);
	if (known || !search->rival.task)
		return search->request != known;

	__u64 found = search->request, n_callers = search->clues.n_callers;
	search->request = 0;
	search->climb = search->rival;
	climb_all(search);
	search->clues.n_callers = n_callers;
	if (search->request == found)
		return found != 0;
	search->request = search->clues.running_type = 0;
	return 0;
}

SEARCH_STEP int read_endpoint(struct request_search *search)
{
	if (!search)
		return 0;
	__u64 endpoint = FOLLOW(search, search->request, FIELD_REQUEST_ENDPOINT);
	if (!endpoint || type_of_object(search, endpoint) != search->probe.endpoint_type)
		return 0;
	__u64 text = FOLLOW(search, FOLLOW(search, endpoint, FIELD_ENDPOINT_PATTERN),
			    FIELD_PATTERN_TEXT);
	__u64 length = (__u32)peek(search, text, ITEM_COUNT_OFFSET);
	length = PROBE_MASK(length < ROUTE_MAX_LENGTH ? length : ROUTE_MAX_LENGTH, 255);
	if (!text || length > ROUTE_MAX_LENGTH ||
	    search_read(search, text + FIRST_CHARACTER_OFFSET, search->clues.route, length * 2))
		return 0;
	search->clues.route_length = length;
	search->clues.method = (__u8)FOLLOW(search, search->request, FIELD_REQUEST_METHOD);
	search->clues.endpoint = endpoint;
	return 1;
}

/* Tries only the first way, which needs no stack. `thread` is the runtime's Thread. */
PROBE_FUNCTION int request_search_start(struct request_search *search, __u64 thread)
{
	search->clues.n_collections = peek(search, search->probe.collection_count, 0);
	search->request = 0;
	return find_by_context(search, thread);
}

/* `words` start at the stack pointer. The result is in `clues`. */
PROBE_FUNCTION void request_search_run(struct request_search *search, __u64 thread,
				       const struct stack_words *words, __u64 n_words,
				       const struct registers *registers)
{
	search->clues.running_type = search->clues.n_callers = 0;
	search->n_objects = search->last_object = 0;
	search->running = search->rival = (struct climb){ 0 };
	search->voted[0] = search->voted[1] = search->votes[0] = search->votes[1] = 0;
	__u8 source = request_search_start(search, thread) ? REQUEST_BY_CONTEXT : REQUEST_NOT_FOUND;

	struct scan scan = { search, words,
			     n_words < SEARCH_STACK_WORDS ? n_words : SEARCH_STACK_WORDS };
	__u32 n_chunks = (scan.n_words + SEARCH_CHUNK_WORDS - 1) / SEARCH_CHUNK_WORDS;
#ifdef __bpf__
	bpf_loop(n_chunks, scan_chunk, &scan, 0);
#else
	for (__u32 i = 0; i < n_chunks && !scan_chunk(i, &scan); i++)
		;
#endif
	SEARCH_LOOP
	for (__u64 i = 0; i < N_REGISTERS && !search->running.task; i++)
		if (is_in_heap(search, registers->values[i]))
			examine(search, registers->values[i], 0);

	if (find_by_task(search))
		source = REQUEST_BY_TASK;
	if (!search->request && search->votes[0] != search->votes[1]) {
		search->request =
			search->votes[0] > search->votes[1] ? search->voted[0] : search->voted[1];
		source = REQUEST_BY_STACK;
	}
	search->clues.source = read_endpoint(search) ? source : REQUEST_NOT_FOUND;
}
#endif
