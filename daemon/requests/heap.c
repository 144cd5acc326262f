#include "daemon/requests/heap.h"

#include "daemon/process/memory_lines.h"

static const char *const field_names[N_REQUEST_FIELDS] = {
	[FIELD_THREAD_CONTEXT] = "_executionContext",
	[FIELD_CONTEXT_VALUES] = "m_localValues",
	[FIELD_SCOPE_STATE] = "<State>k__BackingField",
	[FIELD_SCOPE_PARENT] = "<Parent>k__BackingField",
	[FIELD_SCOPE_REQUEST_ID] = "_traceIdentifier",
	[FIELD_TASK_FLAGS] = "m_stateFlags",
	[FIELD_TASK_ACTION] = "m_action",
	[FIELD_TASK_STATE] = "m_stateObject",
	[FIELD_TASK_WAITER] = "m_continuationObject",
	[FIELD_ACTION_TARGET] = "_target",
	[FIELD_CONTINUATION_NEXT] = "Next",
	[FIELD_CONTINUATION_RESUME] = "ResumeInfo",
	[FIELD_LINK_WAITER] = "RuntimeAsyncTask",
	[FIELD_DICTIONARY_TABLES] = "_tables",
	[FIELD_TABLES_BUCKETS] = "_buckets",
	[FIELD_NODE_KEY] = "_key",
	[FIELD_NODE_VALUE] = "_value",
	[FIELD_NODE_NEXT] = "_next",
	[FIELD_REFERENCE_WEAK] = "_weakReference",
	[FIELD_WEAK_HANDLE] = "_taggedHandle",
	[FIELD_CONNECTION_HANDLERS] = "_heartbeatHandlers",
	[FIELD_LIST_ITEMS] = "_items",
	[FIELD_CONNECTION_PROCESSOR] = "_requestProcessor",
	[FIELD_PROCESSOR_STREAMS] = "_streams",
	[FIELD_STREAMS_BUCKETS] = "_buckets",
	[FIELD_STREAMS_ENTRIES] = "_entries",
	[FIELD_REQUEST_ID] = "_requestId",
	[FIELD_REQUEST_METHOD] = "<Method>k__BackingField",
	[FIELD_REQUEST_ENDPOINT] = "_endpoint",
	[FIELD_ENDPOINT_PATTERN] = "<RoutePattern>k__BackingField",
	[FIELD_PATTERN_TEXT] = "<RawText>k__BackingField",
};

static int find_line(void *source, uint64_t address, const uint8_t **bytes)
{
	struct heap *heap = source;
	for (unsigned i = 0; i < MIN(heap->n_filled, HEAP_N_LINES); i++)
		if (heap->addresses[i] == address) {
			*bytes = heap->lines[i];
			return 0;
		}
	/* A null reference is not worth a system call. */
	if (address < HEAP_LINE_BYTES * 4)
		return -EFAULT;
	unsigned line = heap->n_filled++ % HEAP_N_LINES;
	int r = memory_read(heap->context->memory, address, heap->lines[line], HEAP_LINE_BYTES);
	heap->addresses[line] = r < 0 ? UINT64_MAX : address;
	*bytes = heap->lines[line];
	return r;
}

static int read_lines(void *source, uint64_t address, void *out, size_t size)
{
	return memory_read_lines(source, find_line, HEAP_LINE_BYTES, address, out, size);
}

void heap_begin(struct heap *heap)
{
	heap->memory = (struct target_memory){ read_lines, heap };
	heap->lookup = objects_start_lookup(heap->clr.objects);
	heap->n_filled = 0;
	heap_forgive(heap);
}

void heap_learn_field(struct heap *heap, uint64_t type, enum request_field field)
{
	heap->probe->offsets[field] = type ? heap_offset(heap, type, field_names[field]) : 0;
}

uint64_t heap_follow_field(struct heap *heap, uint64_t object, enum request_field field)
{
	uint64_t address = heap_field(heap, object, field_names[field]);
	if (address)
		heap->probe->offsets[field] = address - object;
	return heap_word(heap, address);
}

uint64_t heap_find_type(struct heap *heap, uint64_t module, const char *namespace, const char *name)
{
	struct lookup attempt = objects_start_lookup(heap->clr.objects);
	attempt.reader.memory = &heap->memory;
	module = module ?: objects_core_library(heap->clr.objects, &attempt);
	return objects_find_type(heap->clr.objects, &attempt, module, namespace, name);
}

uint64_t heap_static(struct heap *heap, uint64_t type, const char *name)
{
	struct lookup attempt = heap->lookup;
	return objects_read_static(heap->clr.objects, &attempt, type, name);
}

struct type_name heap_type_name(struct heap *heap, uint64_t address)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	struct reader *reader = &heap->lookup.reader;
	struct type_name name;
	struct type type;
	type_read(&heap->lookup, address, &type);
	const struct metadata *metadata = &type.module.metadata;
	if (type.row) /* an array has none */
		metadata_string(reader, metadata,
				metadata_cell(reader, metadata, METADATA_TYPE_DEF, type.row,
					      TYPE_COLUMN_NAME),
				&text);
	snprintf(name.text, sizeof(name.text), "%s", buffer_string(&text));
	return name;
}

uint32_t heap_count_words(struct heap *heap, uint64_t type)
{
	return MAX(heap_u32(heap, type + TYPE_BASE_BYTES_OFFSET) / sizeof(uint64_t), 1) - 1;
}

uint64_t heap_weak_target(struct heap *heap, uint64_t reference)
{
	uint64_t handle = heap_follow_field(heap, reference, FIELD_WEAK_HANDLE) & WEAK_HANDLE_MASK;
	return handle ? heap_word(heap, handle) : 0;
}

struct heap_list heap_array(struct heap *heap, uint64_t array)
{
	return (struct heap_list){ array, heap_u32(heap, array + ITEM_COUNT_OFFSET) };
}

struct heap_list heap_list(struct heap *heap, uint64_t list)
{
	struct heap_list items = heap_array(heap, heap_follow(heap, list, "_items"));
	uint32_t size = heap_u32(heap, heap_field(heap, list, "_size"));
	items.count = MIN(items.count, size);
	return items;
}

struct heap_list heap_buckets(struct heap *heap, uint64_t dictionary)
{
	return heap_array(heap,
			  heap_follow(heap, heap_follow(heap, dictionary, "_tables"), "_buckets"));
}

uint32_t heap_string(struct heap *heap, uint64_t string, uint16_t *units, uint32_t max_length)
{
	uint32_t length = heap_u32(heap, string + ITEM_COUNT_OFFSET);
	length = MIN(length, max_length);
	reader_bytes(&heap->lookup.reader, string + FIRST_CHARACTER_OFFSET, units,
		     length * sizeof(*units));
	return length;
}
