#include "proto/nettrace_v4.h"

#define TYPE_NAME_MAX 64
#define TRACE_BODY_SIZE 48

static size_t padding_at(const struct nettrace_reader *reader, const struct cursor *in)
{
	return -(reader->n_dropped + (size_t)(in->at - reader->input.bytes)) % WIRE_ALIGNMENT;
}

static void read_activity_id(struct cursor *in, uint8_t *id)
{
	const uint8_t *bytes = cursor_take(in, NETTRACE_ACTIVITY_ID_SIZE);
	if (bytes)
		memcpy(id, bytes, NETTRACE_ACTIVITY_ID_SIZE);
}

static void read_compressed_record(struct cursor *in, struct record *record)
{
	struct nettrace_event *event = &record->event;
	uint8_t fields = parser_read_compressed_start(in, record);
	event->tid = record->thread;
	if (fields & WIRE_ACTIVITY_ID)
		read_activity_id(in, event->activity_id);
	if (fields & WIRE_RELATED_ACTIVITY_ID)
		read_activity_id(in, event->related_activity_id);
	if (fields & WIRE_PAYLOAD_SIZE)
		event->payload_size = cursor_varint(in);
	event->payload = cursor_take(in, event->payload_size);
}

static void read_plain_record(const struct nettrace_reader *reader, struct cursor *in,
			      struct record *record)
{
	struct nettrace_event *event = &record->event;
	parser_read_plain_start(in, record);
	event->tid = record->thread;
	read_activity_id(in, event->activity_id);
	read_activity_id(in, event->related_activity_id);
	event->payload_size = cursor_u32(in);
	event->payload = cursor_take(in, event->payload_size);
	cursor_take(in, MIN(in->left, padding_at(reader, in)));
}

static int add_metadata(struct nettrace_reader *reader, const struct nettrace_event *record,
			struct nettrace_item *item)
{
	struct cursor in = cursor_over(record->payload, record->payload_size);
	struct buffer *text = &reader->scratch;
	buffer_clear(text);
	struct nettrace_metadata parsed = { .id = cursor_u32(&in) };
	wire_read_text(&in, text);
	parsed.event_id = cursor_u32(&in);
	size_t name_offset = wire_read_text(&in, text);
	parsed.keywords = cursor_u64(&in);
	parsed.version = cursor_u32(&in);
	parsed.level = cursor_u32(&in);
	if (in.failed)
		return parser_fail(reader, -EBADMSG, "a metadata record is too short");
	parsed.raw = record->payload;
	parsed.raw_size = record->payload_size;
	return parser_add_metadata(reader, parsed, name_offset, item);
}

static int read_record(struct nettrace_reader *reader, struct nettrace_item *item)
{
	struct record *record = &reader->record;
	struct cursor in = cursor_over(parser_unread(reader).at, reader->block_left);
	if (in.left == 0) {
		reader->block = BLOCK_NONE;
		reader->position++; /* the end tag, which was checked on entry */
		return STEP_NO_ITEM;
	}
	if (reader->compressed)
		read_compressed_record(&in, record);
	else
		read_plain_record(reader, &in, record);
	if (in.failed)
		return parser_fail(reader, -EBADMSG, "an event runs past the end of its block");
	parser_consume(reader, &in);
	reader->block_left = in.left;
	if (reader->block == BLOCK_METADATA)
		return add_metadata(reader, &record->event, item);
	return parser_yield_event(reader, item);
}

static int read_sequence_point(struct nettrace_reader *reader, struct cursor *in,
			       struct nettrace_item *item)
{
	item->kind = NETTRACE_SEQUENCE_POINT;
	item->event.time = cursor_u64(in);
	item->sorted = true;
	for (uint32_t count = cursor_u32(in); count > 0 && !in->failed; count--) {
		uint64_t thread = cursor_u64(in);
		if (parser_count_loss(reader, thread, cursor_u32(in), 0, item) < 0)
			return reader->error;
	}
	if (in->failed)
		return parser_fail(reader, -EBADMSG, "a sequence point is too short");
	parser_forget_stacks(reader);
	return STEP_ITEM;
}

static int read_header(struct nettrace_reader *reader, struct cursor *in,
		       struct nettrace_item *item)
{
	struct nettrace_header *header = &reader->header;
	if (parser_read_clock(reader, in) < 0)
		return reader->error;
	header->pid = cursor_u32(in);
	header->n_cpus = cursor_u32(in);
	header->sampling_rate_ns = cursor_u32(in);
	reader->has_header = true;
	item->kind = NETTRACE_HEADER;
	return STEP_ITEM;
}

static int read_body(struct nettrace_reader *reader, const char *type, struct cursor *body,
		     struct nettrace_item *item)
{
	if (!reader->has_header)
		return read_header(reader, body, item);
	if (!strcmp(type, "EventBlock"))
		return parser_enter_records(reader, BLOCK_EVENTS, body);
	if (!strcmp(type, "MetadataBlock"))
		return parser_enter_records(reader, BLOCK_METADATA, body);
	if (!strcmp(type, "StackBlock"))
		return parser_read_stacks(reader, body);
	if (!strcmp(type, "SPBlock"))
		return read_sequence_point(reader, body, item);
	return parser_fail(reader, -EBADMSG, "it has a block of an unknown type");
}

/* Nothing is consumed until the object is whole. */
static int read_object(struct nettrace_reader *reader, struct nettrace_item *item)
{
	struct cursor in = parser_unread(reader);
	if (*in.at == WIRE_NULL && reader->has_header) {
		reader->ended = true;
		item->kind = NETTRACE_END;
		return STEP_ITEM;
	}
	static const uint8_t opening[] = { WIRE_BEGIN, WIRE_BEGIN, WIRE_NULL };
	if (memcmp(in.at, opening, MIN(in.left, sizeof(opening))) != 0)
		return parser_fail(reader, -EBADMSG, "a block does not start where it should");
	cursor_take(&in, sizeof(opening));
	uint32_t version = cursor_u32(&in), least_reader = cursor_u32(&in);
	uint32_t name_size = cursor_u32(&in);
	if (name_size >= TYPE_NAME_MAX)
		return parser_fail(reader, -EBADMSG, "it has a block of an unknown type");
	const uint8_t *name = cursor_take(&in, name_size);
	cursor_u8(&in);
	uint32_t size = reader->has_header ? cursor_u32(&in) : TRACE_BODY_SIZE;
	if (in.failed)
		return STEP_NEEDS_BYTES;

	char type[TYPE_NAME_MAX] = { 0 };
	memcpy(type, name, name_size);
	if (!reader->has_header && (strcmp(type, "Trace") != 0 || version < WIRE_TRACE_VERSION ||
				    least_reader > WIRE_TRACE_VERSION))
		return parser_fail(reader, -EPROTONOSUPPORT,
				   "it is not version 4 of the nettrace format");
	if (size > NETTRACE_READER_BLOCK_MAX)
		return parser_fail(reader, -EFBIG, "a block is too large");
	if (reader->has_header)
		cursor_take(&in, padding_at(reader, &in));
	struct cursor body = cursor_over(cursor_take(&in, size), size);
	uint8_t closing = cursor_u8(&in);
	if (in.failed)
		return STEP_NEEDS_BYTES;
	if (closing != WIRE_END)
		return parser_fail(reader, -EBADMSG, "a block does not end where it should");
	parser_consume(reader, &in);
	reader->whole_bytes = reader->n_dropped + reader->position;
	return read_body(reader, type, &body, item);
}

int nettrace_v4_step(struct nettrace_reader *reader, struct nettrace_item *item)
{
	return reader->block == BLOCK_NONE ? read_object(reader, item) : read_record(reader, item);
}
