#include "daemon/requests/kestrel.h"

#include "base/text.h"

#define MAX_LOCKS 1024 /* a dictionary counts its entries by lock */
#define PATH_MAX_LENGTH 512
#define MAX_POOLED_STREAMS 16
#define FREE_ENTRY_BELOW (-1)

/* Of Kestrel's RequestProcessingStatus. */
enum {
	STATUS_STARTED = 3,
	STATUS_COMPLETED = 6,
};

struct connection_table kestrel_read_table(struct heap *heap, uint64_t manager)
{
	uint64_t dictionary = heap_follow(heap, manager, "_connectionReferences");
	uint64_t tables = heap_follow_field(heap, dictionary, FIELD_DICTIONARY_TABLES);
	struct connection_table table = {
		.buckets = heap_array(heap, heap_follow_field(heap, tables, FIELD_TABLES_BUCKETS)),
		.last_key = heap_follow(heap, manager, "_lastConnectionId"),
	};
	struct heap_list counts = heap_array(heap, heap_follow(heap, tables, "_countPerLock"));
	for (uint64_t i = 0; i < MIN(counts.count, MAX_LOCKS); i++)
		table.n_connections +=
			heap_u32(heap, counts.items + FIRST_ITEM_OFFSET + i * sizeof(uint32_t));
	if (!heap_failed(heap))
		heap->probe->connections = dictionary;
	return table;
}

/* The dictionary hashes a key as Int64.GetHashCode does. */
uint64_t kestrel_find_bucket(const struct connection_table *table, uint64_t key)
{
	return (uint32_t)(key ^ key >> 32) % table->buckets.count;
}

struct connection_node kestrel_read_node(struct heap *heap, uint64_t address)
{
	return (struct connection_node){ address, heap_follow_field(heap, address, FIELD_NODE_KEY),
					 heap_follow_field(heap, address, FIELD_NODE_NEXT) };
}

uint64_t kestrel_find_processor(struct heap *heap, const struct connection_node *node)
{
	uint16_t id[CONNECTION_ID_LENGTH];
	uint64_t reference = heap_follow_field(heap, node->address, FIELD_NODE_VALUE);
	uint64_t connection =
		heap_weak_target(heap, heap_follow_field(heap, reference, FIELD_REFERENCE_WEAK));
	uint64_t handlers = heap_follow_field(heap, connection, FIELD_CONNECTION_HANDLERS);
	uint64_t state = heap_word(heap, heap_follow_field(heap, handlers, FIELD_LIST_ITEMS) +
						 HANDLER_STATE_OFFSET);
	uint64_t processor = heap_follow_field(heap, state, FIELD_CONNECTION_PROCESSOR);
	if (heap_string(heap, heap_follow(heap, reference, "<ConnectionId>k__BackingField"), id,
			ARRAY_SIZE(id)) == ARRAY_SIZE(id) &&
	    !heap_failed(heap))
		heap->probe->id_above_key = parse_digits(id, CONNECTION_ID_LENGTH, 5) - node->key;
	return processor;
}

static uint32_t read_status(struct heap *heap, uint64_t request)
{
	return heap_u32(heap, heap_field(heap, request, "_requestProcessingStatus"));
}

/* Between two requests the endpoint is gone, but Kestrel keeps the last path for the next one. */
static void match_last_path(struct heap *heap, struct routes *routes,
			    struct kestrel_request *request)
{
	_cleanup_(buffer_deinit) struct buffer path = { 0 };
	uint16_t units[PATH_MAX_LENGTH];
	uint64_t string = heap_follow(heap, request->object, "_parsedPath");
	if (!string)
		return;
	text_from_utf16(&path, units, heap_string(heap, string, units, ARRAY_SIZE(units)));
	request->route = routes_match(routes, buffer_string(&path), &request->is_rough);
}

static void read_http1(struct heap *heap, struct routes *routes, uint64_t processor, uint32_t since,
		       struct connection_reading *out)
{
	uint32_t status = read_status(heap, processor);
	uint32_t count = heap_u32(heap, heap_field(heap, processor, "_requestCount"));
	/* The count goes up before the connection starts to wait for a request. */
	out->n_started = count - (count > 0 && status < STATUS_STARTED);
	out->is_idle = status < STATUS_STARTED || status == STATUS_COMPLETED;
	if (out->is_idle && out->n_started <= since)
		return;
	struct kestrel_request *request = &out->requests[out->n_requests++];
	*request = (struct kestrel_request){ processor, out->n_started, !out->is_idle,
					     .route = routes_find_live(routes, heap, processor) };
	if (!request->route && out->is_idle)
		match_last_path(heap, routes, request);
}

/* A client's streams have odd ids. */
static uint32_t number_of_stream(uint32_t id)
{
	return id / 2 + id % 2;
}

/* A stream keeps its endpoint until it is used again. */
static void add_stream(struct heap *heap, struct routes *routes, struct kestrel_request request,
		       struct connection_reading *out)
{
	if (!request.n_in_flight && out->n_requests >= KESTREL_MAX_NEW_STREAMS)
		return;
	uint32_t status = read_status(heap, request.object);
	request.route = routes_find_live(routes, heap, request.object);
	if (status == STATUS_COMPLETED)
		request.n_in_flight = 0;
	else
		out->is_idle = false;
	if (!heap_failed(heap) && out->n_requests < ARRAY_SIZE(out->requests) &&
	    (request.route || status >= STATUS_STARTED)) {
		heap->probe->protocol_types[PROTOCOL_HTTP2] = heap_type(heap, request.object);
		out->requests[out->n_requests++] = request;
	}
}

static void read_pooled_streams(struct heap *heap, struct routes *routes, uint64_t processor,
				uint32_t since, struct connection_reading *out)
{
	uint64_t pool = heap_field(heap, processor, "StreamPool");
	struct heap_list streams = heap_array(heap, heap_word(heap, pool));
	uint32_t size = heap_u32(heap, pool + sizeof(uint64_t));
	size = MIN(size, streams.count);
	for (uint32_t i = 0; i < MIN(size, MAX_POOLED_STREAMS); i++) {
		uint64_t stream = heap_item(heap, streams, size - 1 - i);
		if (!stream)
			continue;
		uint64_t context = heap_follow(heap, stream, "_context");
		uint32_t number = number_of_stream(
			heap_u32(heap, heap_field(heap, context, "<StreamId>k__BackingField")));
		if (number > since && number <= out->n_started)
			add_stream(heap, routes,
				   (struct kestrel_request){ stream, .number = number }, out);
	}
}

static void read_http2(struct heap *heap, struct routes *routes, uint64_t processor, uint32_t since,
		       uint32_t n_wanted, struct connection_reading *out)
{
	uint64_t streams = heap_follow_field(heap, processor, FIELD_PROCESSOR_STREAMS);
	uint64_t entries = heap_follow_field(heap, streams, FIELD_STREAMS_ENTRIES);
	uint32_t count = heap_u32(heap, heap_field(heap, streams, "_count"));
	heap_follow_field(heap, streams, FIELD_STREAMS_BUCKETS);
	out->n_started = number_of_stream(
		heap_u32(heap, heap_field(heap, processor, "_highestOpenedStreamId")));
	out->is_idle = true;
	count = MIN(count, KESTREL_MAX_STREAMS);
	uint32_t stride = n_wanted ? howmany(MAX(count, 1), n_wanted) : 1;
	uint32_t phase = (uint32_t)nrand48(routes->random) % stride;
	for (uint64_t i = 0; i < count && !heap_failed(heap); i++) {
		struct stream_entry entry;
		heap_forgive(heap); /* each stream may take as many reads as a whole walk */
		reader_bytes(&heap->lookup.reader, entries + FIRST_ITEM_OFFSET + i * sizeof(entry),
			     &entry, sizeof(entry));
		const struct kestrel_request request = {
			entry.stream, number_of_stream(entry.hash),
			.n_in_flight = n_wanted && i % stride == phase ? stride : 0
		};
		if (entry.next >= FREE_ENTRY_BELOW && entry.stream &&
		    (request.n_in_flight ||
		     (request.number > since && request.number <= out->n_started)))
			add_stream(heap, routes, request, out);
	}
	if (out->n_started > since)
		read_pooled_streams(heap, routes, processor, since, out);
}

bool kestrel_read_connection(struct heap *heap, struct routes *routes, uint64_t processor,
			     uint32_t since, uint32_t n_wanted, struct connection_reading *out)
{
	struct request_probe *probe = heap->probe;
	uint64_t type = heap_type(heap, processor);
	out->n_requests = 0;
	if (type &&
	    (type == probe->protocol_types[PROTOCOL_HTTP1] ||
	     heap_word(heap, type + TYPE_PARENT_OFFSET) == probe->protocol_bases[PROTOCOL_HTTP1])) {
		out->protocol = PROTOCOL_HTTP1;
		read_http1(heap, routes, processor, since, out);
		if (!heap_failed(heap))
			probe->protocol_types[PROTOCOL_HTTP1] = type;
	} else {
		out->protocol = PROTOCOL_HTTP2;
		read_http2(heap, routes, processor, since, n_wanted, out);
	}
	return !heap_failed(heap);
}
