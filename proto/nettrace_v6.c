/*
 * Version 6 has blocks that each start with their size and kind, and text in UTF-8. An event names
 * its thread by an index into a table, which holds the process id too. Labels and the descriptions
 * of fields are skipped, because no caller needs them.
 */
#include "proto/nettrace_v6.h"

#define BLOCK_SIZE_BITS 24
#define FORGETS_THREADS 1 /* the flags of a sequence point */
#define FORGETS_METADATA 2
/* An entry of `threads` is this bit, the process id in the rest of the upper half, and the tid. */
#define THREAD_KNOWN (UINT64_C(1) << 63)
#define THREAD_PID_SHIFT 32

enum block_type {
	TYPE_END,
	TYPE_TRACE,
	TYPE_EVENTS,
	TYPE_METADATA,
	TYPE_SEQUENCE_POINT,
	TYPE_STACKS,
	TYPE_THREADS,
	TYPE_REMOVED_THREADS,
};

enum thread_field {
	THREAD_NAME = 1,
	THREAD_PID,
	THREAD_TID,
	THREAD_KEY_VALUE,
};

static struct cursor take_part(struct cursor *in, size_t size)
{
	const uint8_t *bytes = cursor_take(in, size);
	return (struct cursor){ .at = bytes, .left = in->failed ? 0 : size, .failed = in->failed };
}

static struct cursor take_string(struct cursor *in)
{
	return take_part(in, cursor_varint(in));
}

/* Appends a string with a terminator, and returns its offset in `out`. */
static size_t read_text(struct cursor *in, struct buffer *out)
{
	size_t offset = out->size;
	struct cursor text = take_string(in);
	buffer_append(out, text.at, text.left);
	buffer_u8(out, 0);
	return offset;
}

static int read_header(struct nettrace_reader *reader, struct cursor *in,
		       struct nettrace_item *item)
{
	struct nettrace_header *header = &reader->header;
	if (parser_read_clock(reader, in) < 0)
		return reader->error;
	for (uint32_t count = cursor_u32(in); count > 0 && !in->failed; count--) {
		buffer_clear(&reader->scratch);
		read_text(in, &reader->scratch);
		size_t value_offset = read_text(in, &reader->scratch);
		if (reader->scratch.failed)
			return parser_out_of_memory(reader);
		const char *key = (const char *)reader->scratch.bytes;
		uint32_t value = strtoul(key + value_offset, NULL, 10);
		if (!strcmp(key, "ProcessId"))
			header->pid = value;
		else if (!strcmp(key, "HardwareThreadCount"))
			header->n_cpus = value;
		else if (!strcmp(key, "ExpectedCPUSamplingRate"))
			header->sampling_rate_ns = value;
	}
	if (in->failed)
		return parser_fail(reader, -EBADMSG, "its header is too short");
	reader->has_header = true;
	item->kind = NETTRACE_HEADER;
	return STEP_ITEM;
}

static int enter_metadata(struct nettrace_reader *reader, struct cursor *in)
{
	cursor_take(in, cursor_u16(in));
	if (in->failed)
		return parser_fail(reader, -EBADMSG, "a block has a bad header");
	parser_consume(reader, in);
	reader->block = BLOCK_METADATA;
	reader->block_left = in->left;
	return STEP_NO_ITEM;
}

static int read_metadata(struct nettrace_reader *reader, struct cursor *in,
			 struct nettrace_item *item)
{
	struct cursor row = take_part(in, cursor_u16(in));
	struct nettrace_metadata parsed = { .id = cursor_varint(&row) };
	buffer_clear(&reader->scratch);
	read_text(&row, &reader->scratch);
	parsed.event_id = cursor_varint(&row);
	size_t name_offset = read_text(&row, &reader->scratch);
	if (row.failed)
		return parser_fail(reader, -EBADMSG, "a metadata record is too short");
	return parser_add_metadata(reader, parsed, name_offset, item);
}

static void read_compressed_record(struct cursor *in, struct record *record)
{
	uint8_t fields = parser_read_compressed_start(in, record);
	if (fields & WIRE_ACTIVITY_ID)
		cursor_varint(in);
	if (fields & WIRE_PAYLOAD_SIZE)
		record->event.payload_size = cursor_varint(in);
	record->event.payload = cursor_take(in, record->event.payload_size);
}

static void read_plain_record(struct cursor *in, struct record *record)
{
	struct nettrace_event *event = &record->event;
	parser_read_plain_start(in, record);
	cursor_u32(in); /* its list of labels */
	event->payload_size = cursor_u32(in);
	event->payload = cursor_take(in, event->payload_size);
}

static int read_event(struct nettrace_reader *reader, struct cursor *in, struct nettrace_item *item)
{
	struct record *record = &reader->record;
	if (reader->compressed)
		read_compressed_record(in, record);
	else
		read_plain_record(in, record);
	if (in->failed)
		return parser_fail(reader, -EBADMSG, "an event runs past the end of its block");
	uint64_t thread = map_get(&reader->threads, record->thread);
	if (!thread)
		return parser_fail(reader, -EBADMSG, "an event uses an undefined thread");
	record->event.pid = (thread & ~THREAD_KNOWN) >> THREAD_PID_SHIFT;
	record->event.tid = (uint32_t)thread;
	return parser_yield_event(reader, item);
}

static int read_threads(struct nettrace_reader *reader, struct cursor *in)
{
	while (in->left > 0) {
		struct cursor row = take_part(in, cursor_u16(in));
		uint64_t index = cursor_varint(&row);
		uint32_t pid = reader->header.pid, tid = 0;
		while (row.left > 0) {
			switch (cursor_u8(&row)) {
			case THREAD_PID:
				pid = cursor_varint(&row);
				break;
			case THREAD_TID:
				tid = cursor_varint(&row);
				break;
			case THREAD_KEY_VALUE:
				take_string(&row);
				__attribute__((fallthrough));
			case THREAD_NAME:
				take_string(&row);
				break;
			default: /* a later minor version's field, whose size is not known */
				row.left = 0;
			}
		}
		if (row.failed)
			return parser_fail(reader, -EBADMSG, "a thread's record is too short");
		if (reader->threads.count >= NETTRACE_READER_THREADS)
			return parser_fail(reader, -EFBIG, "it has too many threads at once");
		if (map_put(&reader->threads, index,
			    THREAD_KNOWN | (uint64_t)pid << THREAD_PID_SHIFT | tid) < 0)
			return parser_out_of_memory(reader);
	}
	return STEP_NO_ITEM;
}

static int read_removed_threads(struct nettrace_reader *reader, struct cursor *in,
				struct nettrace_item *item)
{
	while (in->left > 0) {
		uint64_t index = cursor_varint(in);
		if (parser_count_loss(reader, index, cursor_varint(in), 0, item) < 0)
			return reader->error;
		map_remove(&reader->threads, index);
		map_remove(&reader->sequences, index);
	}
	if (in->failed)
		return parser_fail(reader, -EBADMSG, "a list of threads is too short");
	item->kind = NETTRACE_LOSS;
	return item->n_lost > 0 ? STEP_ITEM : STEP_NO_ITEM;
}

static int read_sequence_point(struct nettrace_reader *reader, struct cursor *in,
			       struct nettrace_item *item)
{
	item->kind = NETTRACE_SEQUENCE_POINT;
	item->event.time = cursor_u64(in);
	item->sorted = true;
	uint32_t flags = cursor_u32(in);
	for (uint32_t count = cursor_u32(in); count > 0 && !in->failed; count--) {
		uint64_t index = cursor_varint(in);
		if (parser_count_loss(reader, index, cursor_varint(in), 0, item) < 0)
			return reader->error;
	}
	if (in->failed)
		return parser_fail(reader, -EBADMSG, "a sequence point is too short");
	parser_forget_stacks(reader);
	if (flags & FORGETS_THREADS) {
		reader->forgot_sequences |= reader->sequences.count > 0;
		map_deinit(&reader->threads);
		map_deinit(&reader->sequences);
	}
	if (flags & FORGETS_METADATA)
		parser_forget_metadata(reader);
	return STEP_ITEM;
}

static int read_block(struct nettrace_reader *reader, struct nettrace_item *item)
{
	struct cursor in = parser_unread(reader);
	uint32_t head = cursor_u32(&in), type = head >> BLOCK_SIZE_BITS;
	struct cursor body = take_part(&in, head & ((1u << BLOCK_SIZE_BITS) - 1));
	if (in.failed)
		return STEP_NEEDS_BYTES;
	if (reader->has_header == (type == TYPE_TRACE))
		return parser_fail(reader, -EBADMSG, "its header is missing or comes twice");
	if (type == TYPE_END) {
		reader->ended = true;
		item->kind = NETTRACE_END;
		return STEP_ITEM;
	}
	parser_consume(reader, &in);
	reader->whole_bytes = reader->n_dropped + reader->position;
	switch (type) {
	case TYPE_TRACE:
		return read_header(reader, &body, item);
	case TYPE_EVENTS:
		return parser_enter_records(reader, BLOCK_EVENTS, &body);
	case TYPE_METADATA:
		return enter_metadata(reader, &body);
	case TYPE_SEQUENCE_POINT:
		return read_sequence_point(reader, &body, item);
	case TYPE_STACKS:
		return parser_read_stacks(reader, &body);
	case TYPE_THREADS:
		return read_threads(reader, &body);
	case TYPE_REMOVED_THREADS:
		return read_removed_threads(reader, &body, item);
	default: /* labels, and whatever a later minor version adds */
		return STEP_NO_ITEM;
	}
}

int nettrace_v6_step(struct nettrace_reader *reader, struct nettrace_item *item)
{
	if (reader->block_left == 0)
		return read_block(reader, item);
	struct cursor in = cursor_over(parser_unread(reader).at, reader->block_left);
	int r = reader->block == BLOCK_METADATA ? read_metadata(reader, &in, item)
						: read_event(reader, &in, item);
	parser_consume(reader, &in);
	reader->block_left = in.left;
	return r;
}
