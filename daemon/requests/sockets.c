#include "daemon/requests/sockets.h"

#include <arpa/inet.h>

#define MAX_ENGINES 64
#define MAX_SLOTS 4096 /* of one table, in one visit */
#define MAX_BUCKET_NODES 16

static void append_address(struct heap *heap, uint64_t address, struct buffer *out)
{
	struct reader *reader = &heap->lookup.reader;
	uint64_t numbers = heap_follow(heap, address, "_numbers");
	struct in6_addr long_form = { 0 };
	uint32_t short_form = heap_u32(heap, heap_field(heap, address, "_addressOrScopeId"));
	char text[INET6_ADDRSTRLEN];
	for (size_t i = 0; numbers && i < ARRAY_SIZE(long_form.s6_addr16); i++)
		long_form.s6_addr16[i] =
			htons(reader_u16(reader, numbers + FIRST_ITEM_OFFSET + 2 * i));
	if (numbers && !IN6_IS_ADDR_V4MAPPED(&long_form))
		buffer_printf(out, "[%s]", inet_ntop(AF_INET6, &long_form, text, sizeof(text)));
	else
		buffer_puts(out, inet_ntop(AF_INET, numbers ? &long_form.s6_addr32[3] : &short_form,
					   text, sizeof(text)));
}

static uint32_t read_port(struct heap *heap, uint64_t endpoint)
{
	return heap_u32(heap, heap_field(heap, endpoint, "_port"));
}

/* `_rightEndPoint` is what the socket connected to, or else what its listener was bound to. */
bool socket_append_peer(struct heap *heap, uint64_t awaitable, struct buffer *out)
{
	struct lookup walk = heap->lookup;
	uint64_t socket = heap_follow(heap, awaitable, "_owner");
	uint64_t peer = heap_follow(heap, socket, "_rightEndPoint");
	uint64_t remote = heap_follow(heap, socket, "_remoteEndPoint");
	uint32_t port = read_port(heap, peer);
	bool is_outgoing =
		remote ? read_port(heap, remote) == port
		       : reader_u8(&heap->lookup.reader, heap_field(heap, socket, "_isConnected"));
	append_address(heap, heap_follow(heap, peer, "_address"), out);
	buffer_printf(out, ":%u", port);
	return !TAKE(heap->lookup, walk).reader.error && is_outgoing;
}

/* A queue starts with its last operation, whose callback belongs to the awaitable. */
static bool visit_context(struct heap *heap, uint64_t context, awaited_visitor *visit,
			  void *userdata)
{
	uint64_t operation = heap_follow(heap, context, "_receiveQueue");
	uint64_t callback = heap_follow(heap, operation, "<Callback>k__BackingField");
	uint64_t awaitable = heap_follow(heap, callback, "_target");
	bool goes_on = visit(userdata, awaitable);
	heap_forgive(heap);
	return goes_on;
}

/* On .NET 8 each engine has a dictionary of its sockets. */
static bool visit_bucket(struct heap *heap, uint64_t node, awaited_visitor *visit, void *userdata)
{
	for (unsigned i = 0; node && i < MAX_BUCKET_NODES; i++) {
		uint64_t next = heap_follow(heap, node, "_next");
		if (!visit_context(heap, heap_follow(heap, node, "_value"), visit, userdata))
			return false;
		node = next;
	}
	return true;
}

static bool visit_table(struct heap *heap, struct heap_list table, bool has_buckets,
			uint32_t *cursor, awaited_visitor *visit, void *userdata)
{
	for (uint32_t i = 0; i < MIN(table.count, MAX_SLOTS); i++) {
		uint64_t item = heap_item(heap, table, (*cursor)++ % table.count);
		if (item &&
		    !(has_buckets ? visit_bucket : visit_context)(heap, item, visit, userdata))
			return false;
	}
	return true;
}

void sockets_visit(struct heap *heap, uint64_t module, uint32_t *cursor, awaited_visitor *visit,
		   void *userdata)
{
	heap_begin(heap);
	uint64_t type = heap_find_type(heap, module, "System.Net.Sockets", "SocketAsyncEngine");
	uint64_t contexts = heap_static(heap, type, "s_registeredContexts");
	if (contexts) {
		visit_table(heap, heap_array(heap, contexts), false, cursor, visit, userdata);
		return;
	}
	struct heap_list engines = heap_array(heap, heap_static(heap, type, "s_engines"));
	for (uint32_t i = 0; i < MIN(engines.count, MAX_ENGINES); i++) {
		uint64_t map =
			heap_follow(heap, heap_item(heap, engines, i), "_handleToContextMap");
		if (!visit_table(heap, heap_buckets(heap, map), true, cursor, visit, userdata))
			return;
	}
}
