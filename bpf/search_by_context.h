/* The first way to a thread's request: through the id in its execution context. */
#pragma once

#include "bpf/search_state.h"

#ifdef PROBE_READER
/* Takes the request, if the stream or connection still has this very id. */
PROBE_FUNCTION int try_request(struct request_search *search, __u64 request, __u64 id)
{
	if (FOLLOW(search, request, FIELD_REQUEST_ID) != id)
		return 0;
	search->request = request;
	return 1;
}

SEARCH_STEP int find_stream(struct request_search *search, __u64 processor, __u64 id)
{
	if (!search)
		return 0;
	__u32 number = parse_digits(search->id + CONNECTION_ID_LENGTH + 1, 8, 4);
	__u64 streams = FOLLOW(search, processor, FIELD_PROCESSOR_STREAMS);
	__u64 buckets = FOLLOW(search, streams, FIELD_STREAMS_BUCKETS);
	__u64 entries = FOLLOW(search, streams, FIELD_STREAMS_ENTRIES);
	__u32 n_buckets = peek(search, buckets, ITEM_COUNT_OFFSET);
	if (!n_buckets || !entries)
		return 0;
	struct stream_entry entry = { .next = (__s32)peek(search, buckets,
							  FIRST_ITEM_OFFSET +
								  number % n_buckets * 4ULL) -
					      1 };
	SEARCH_LOOP
	for (int i = 0; i < SEARCH_MAX_LINKS && entry.next >= 0; i++) {
		if (search_read(search, entries + FIRST_ITEM_OFFSET + entry.next * sizeof(entry),
				&entry, sizeof(entry)))
			return 0;
		if (entry.hash == number)
			return try_request(search, entry.stream, id);
	}
	return 0;
}

SEARCH_STEP int enter_connection(struct request_search *search, __u64 node, __u64 id)
{
	if (!search)
		return 0;
	__u64 object = FOLLOW(search, FOLLOW(search, node, FIELD_NODE_VALUE), FIELD_REFERENCE_WEAK);
	object = peek(search, FOLLOW(search, object, FIELD_WEAK_HANDLE) & WEAK_HANDLE_MASK, 0);
	object =
		FOLLOW(search, FOLLOW(search, object, FIELD_CONNECTION_HANDLERS), FIELD_LIST_ITEMS);
	object = FOLLOW(search, peek(search, object, HANDLER_STATE_OFFSET),
			FIELD_CONNECTION_PROCESSOR);
	return try_request(search, object, id) ||
	       (search->probe.offsets[FIELD_PROCESSOR_STREAMS] && find_stream(search, object, id));
}

/* Returns its node in Kestrel's table, or 0. */
PROBE_FUNCTION __u64 find_connection(struct request_search *search, __u64 key)
{
	__u64 tables = FOLLOW(search, search->probe.connections, FIELD_DICTIONARY_TABLES);
	__u64 buckets = FOLLOW(search, tables, FIELD_TABLES_BUCKETS);
	__u32 n_buckets = peek(search, buckets, ITEM_COUNT_OFFSET), hash = key ^ key >> 32;
	if (!n_buckets)
		return 0;
	__u64 node = peek(search, buckets, FIRST_ITEM_OFFSET + hash % n_buckets * 8ULL);
	SEARCH_LOOP
	for (int i = 0; i < SEARCH_MAX_LINKS && node; i++) {
		if (FOLLOW(search, node, FIELD_NODE_KEY) == key)
			return node;
		node = FOLLOW(search, node, FIELD_NODE_NEXT);
	}
	return 0;
}

/* A request's id is its connection's id, a colon, and a number. */
SEARCH_STEP int find_by_id(struct request_search *search, __u64 id)
{
	if (!search || !id ||
	    search_read(search, id + FIRST_CHARACTER_OFFSET, search->id, sizeof(search->id)))
		return 0;
	__u64 key = parse_digits(search->id, CONNECTION_ID_LENGTH, 5) - search->probe.id_above_key;
	__auto_type known =
		&search->memory.by_connection[PROBE_MASK(key, SEARCH_KNOWN_REQUESTS - 1)];
	if (known->key == key_of(search, key, search->clues.n_collections) &&
	    try_request(search, known->request, id))
		return 1;
	if (!enter_connection(search, find_connection(search, key), id))
		return 0;
	known->key = key_of(search, key, search->clues.n_collections);
	known->request = search->may_remember ? search->request : 0;
	return 1;
}

/* Returns 1 if the value there is a logging scope within a request, whose id it notes. */
SEARCH_STEP int find_in_scopes(struct request_search *search, __u64 address)
{
	if (!search)
		return 0;
	__u64 scope = peek(search, address, 0);
	if (type_of_object(search, scope) != search->probe.scope_type)
		return 0;
	SEARCH_LOOP
	for (int i = 0; i < SEARCH_MAX_LINKS && scope; i++) {
		__u64 state = FOLLOW(search, scope, FIELD_SCOPE_STATE);
		if (type_of_object(search, state) == search->probe.request_scope_type) {
			search->request_id = FOLLOW(search, state, FIELD_SCOPE_REQUEST_ID);
			return 1;
		}
		scope = FOLLOW(search, scope, FIELD_SCOPE_PARENT);
	}
	return 0;
}

/* A context keeps up to four keys and values in fields, and more in an array. */
SEARCH_STEP int find_id_in_context(struct request_search *search, __u64 context)
{
	if (!search)
		return 0;
	__u64 values = FOLLOW(search, context, FIELD_CONTEXT_VALUES);
	if (!values)
		return 0;
	__u64 first = values + 8, count = count_words(search, type_of_object(search, values)) - 1;
	if (count == 1) {
		values = peek(search, first, 0);
		first = values + FIRST_ITEM_OFFSET;
		count = 2 * (__u64)(__u32)peek(search, values, ITEM_COUNT_OFFSET);
	}
	SEARCH_LOOP
	for (__u64 i = 0; i < SEARCH_MAX_FIELDS && i < count; i++)
		if (find_in_scopes(search, first + 8 * i))
			return 1;
	return 0;
}

/* A context never changes, so the one of the last search still names the same id. */
PROBE_FUNCTION int find_by_context(struct request_search *search, __u64 thread)
{
	struct search_memory *memory = &search->memory;
	if (!search->probe.scope_type || !search->probe.request_scope_type)
		return 0;
	__u64 managed = peek(search, peek(search, thread, search->probe.thread_handle), 0);
	__u64 context = FOLLOW(search, managed, FIELD_THREAD_CONTEXT);
	if (!context)
		return 0;
	if (memory->context_key == key_of(search, context, search->clues.n_collections) &&
	    try_request(search, memory->request, memory->request_id))
		return 1;
	/* The count goes up as a collection starts, and objects move until the pause ends. */
	search->may_remember =
		search->probe.collection_count && !(__u32)peek(search, search->probe.pause_flag, 0);
	if (!find_id_in_context(search, context) || !find_by_id(search, search->request_id))
		return 0;
	memory->context_key = key_of(search, context, search->clues.n_collections);
	memory->request = search->may_remember ? search->request : 0;
	memory->request_id = search->request_id;
	return 1;
}
#endif
