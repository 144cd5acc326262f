#include "proto/nettrace_reader.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/map.h"
#include "proto/nettrace_wire.h"

#define TYPE_NAME_MAX 64
#define TRACE_BODY_SIZE 48
#define UNSORTED_BIT UINT32_C(0x80000000)
/* Keeps a sequence number of 0 apart from an absent map entry. */
#define SEQUENCE_KNOWN (UINT64_C(1) << 32)

/* What a parsing step returns, besides a negative errno. */
enum step {
	STEP_NEEDS_BYTES,
	STEP_ITEM,
	STEP_NO_ITEM,
};

enum block_kind {
	BLOCK_NONE,
	BLOCK_METADATA,
	BLOCK_EVENTS,
};

struct record {
	struct nettrace_event event;
	uint64_t capture_thread;
	uint32_t sequence;
	bool sorted;
};

struct nettrace_reader {
	struct buffer input;
	size_t position;    /* in `input` */
	uint64_t n_dropped; /* bytes of the stream ahead of `input` */
	uint64_t whole_bytes;
	bool started, has_header, ended;
	int error;
	const char *error_text;
	struct nettrace_header header;
	uint32_t pointer_size;

	/* The block being read, which is whole in `input`. */
	enum block_kind block;
	size_t block_left;
	bool compressed;
	struct record record;

	struct map metadata;
	size_t metadata_bytes;
	struct map sequences;	  /* by capture thread */
	bool forgot_sequences;	  /* a thread that looks new may not be */
	struct map stack_offsets; /* by id: where its frames start in `frames`, after their count */
	uint64_t *frames;
	size_t n_frames, frames_capacity;
	struct buffer scratch;
};

static int fail(struct nettrace_reader *reader, int error, const char *text)
{
	reader->error_text = text;
	return reader->error = error;
}

static int out_of_memory(struct nettrace_reader *reader)
{
	return fail(reader, -ENOMEM, "out of memory");
}

static struct cursor unread(const struct nettrace_reader *reader)
{
	return cursor_over(reader->input.bytes + reader->position,
			   reader->input.size - reader->position);
}

static void consume(struct nettrace_reader *reader, const struct cursor *in)
{
	reader->position = (size_t)(in->at - reader->input.bytes);
}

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
	uint8_t fields = cursor_u8(in);
	if (fields & WIRE_METADATA_ID)
		event->metadata_id = cursor_varint(in);
	if (fields & WIRE_SEQUENCE) {
		record->sequence += cursor_varint(in);
		record->capture_thread = cursor_varint(in);
		event->cpu = cursor_varint(in);
	}
	record->sequence++;
	if (fields & WIRE_THREAD)
		event->tid = cursor_varint(in);
	if (fields & WIRE_STACK_ID)
		event->stack_id = cursor_varint(in);
	event->time += cursor_varint(in);
	if (fields & WIRE_ACTIVITY_ID)
		read_activity_id(in, event->activity_id);
	if (fields & WIRE_RELATED_ACTIVITY_ID)
		read_activity_id(in, event->related_activity_id);
	record->sorted = fields & WIRE_SORTED;
	if (fields & WIRE_PAYLOAD_SIZE)
		event->payload_size = cursor_varint(in);
	event->payload = cursor_take(in, event->payload_size);
}

static void read_plain_record(const struct nettrace_reader *reader, struct cursor *in,
			      struct record *record)
{
	struct nettrace_event *event = &record->event;
	cursor_u32(in); /* its size, which follows from the payload's */
	uint32_t id = cursor_u32(in);
	event->metadata_id = id & ~UNSORTED_BIT;
	record->sorted = !(id & UNSORTED_BIT);
	record->sequence = cursor_u32(in);
	event->tid = cursor_u64(in);
	record->capture_thread = cursor_u64(in);
	event->cpu = cursor_u32(in);
	event->stack_id = cursor_u32(in);
	event->time = cursor_u64(in);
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
		return fail(reader, -EBADMSG, "a metadata record is too short");
	if (map_get(&reader->metadata, parsed.id))
		return fail(reader, -EBADMSG, "a metadata id is defined twice");

	size_t size = sizeof(parsed) + text->size + record->payload_size;
	reader->metadata_bytes += size;
	if (reader->metadata_bytes > NETTRACE_READER_METADATA_BYTES)
		return fail(reader, -EFBIG, "it has too much metadata");
	_cleanup_free_ struct nettrace_metadata *metadata = malloc(size);
	if (text->failed || !metadata ||
	    map_put_pointer(&reader->metadata, parsed.id, metadata) < 0)
		return out_of_memory(reader);
	char *copy = memcpy(metadata + 1, text->bytes, text->size);
	parsed.provider = copy;
	parsed.name = copy + name_offset;
	parsed.raw = memcpy(copy + text->size, record->payload, record->payload_size);
	parsed.raw_size = record->payload_size;
	*metadata = parsed;
	item->kind = NETTRACE_METADATA;
	item->metadata = TAKE_PTR(metadata);
	return STEP_ITEM;
}

/* Notes that `thread` has reached `sequence`, `n_present` events of that being here. */
static int count_loss(struct nettrace_reader *reader, uint64_t thread, uint32_t sequence,
		      uint32_t n_present, struct nettrace_item *item)
{
	uint64_t known = map_get(&reader->sequences, thread);
	int32_t gap = (int32_t)(sequence - (uint32_t)known - n_present);
	/* A sequence point gives a lower bound; an event that goes back has a reused thread id. */
	if (gap < 0 && n_present == 0)
		return 0;
	if (gap > 0 && (known || !reader->forgot_sequences))
		item->n_lost += (uint64_t)gap;
	if (!known && reader->sequences.count >= NETTRACE_READER_CAPTURE_THREADS) {
		map_clear(&reader->sequences);
		reader->forgot_sequences = true;
	}
	if (map_put(&reader->sequences, thread, sequence | SEQUENCE_KNOWN) < 0)
		return out_of_memory(reader);
	return 0;
}

static int read_record(struct nettrace_reader *reader, struct nettrace_item *item)
{
	struct record *record = &reader->record;
	struct cursor in = cursor_over(unread(reader).at, reader->block_left);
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
		return fail(reader, -EBADMSG, "an event runs past the end of its block");
	consume(reader, &in);
	reader->block_left = in.left;
	if (reader->block == BLOCK_METADATA)
		return add_metadata(reader, &record->event, item);

	item->kind = NETTRACE_EVENT;
	item->event = record->event;
	item->sorted = record->sorted;
	item->metadata = map_get_pointer(&reader->metadata, record->event.metadata_id);
	if (!item->metadata)
		return fail(reader, -EBADMSG, "an event uses undefined metadata");
	uint64_t offset = map_get(&reader->stack_offsets, record->event.stack_id);
	if (offset) {
		item->stack = &reader->frames[offset];
		item->n_frames = reader->frames[offset - 1];
	}
	return count_loss(reader, record->capture_thread, record->sequence, 1, item) ?: STEP_ITEM;
}

static int enter_records(struct nettrace_reader *reader, enum block_kind kind, struct cursor *in)
{
	struct cursor header = *in;
	uint16_t header_size = cursor_u16(&header);
	reader->compressed = cursor_u16(&header) & WIRE_BLOCK_COMPRESSED;
	if (header_size < WIRE_BLOCK_HEADER_SIZE || !cursor_take(in, header_size))
		return fail(reader, -EBADMSG, "a block has a bad header");
	consume(reader, in);
	reader->block = kind;
	reader->block_left = in->left;
	reader->record = (struct record){ 0 };
	return STEP_NO_ITEM;
}

static int read_stacks(struct nettrace_reader *reader, struct cursor *in)
{
	uint32_t id = cursor_u32(in);
	for (uint32_t count = cursor_u32(in); count > 0 && !in->failed; count--, id++) {
		uint32_t size = cursor_u32(in);
		struct cursor addresses = cursor_over(cursor_take(in, size), size);
		size_t n_frames = size / reader->pointer_size;
		if (in->failed || n_frames == 0 || id == 0)
			continue;
		size_t wanted = reader->n_frames + 1 + n_frames;
		if (wanted * sizeof(uint64_t) +
			    reader->stack_offsets.count * sizeof(struct map_entry) >
		    NETTRACE_READER_STACK_BYTES)
			return fail(reader, -EFBIG,
				    "it has too many stacks between sequence points");
		if (ARRAY_RESERVE(reader->frames, reader->frames_capacity, wanted) < 0 ||
		    map_put(&reader->stack_offsets, id, reader->n_frames + 1) < 0)
			return out_of_memory(reader);
		reader->frames[reader->n_frames++] = n_frames;
		while (reader->n_frames < wanted)
			reader->frames[reader->n_frames++] =
				reader->pointer_size == sizeof(uint64_t) ? cursor_u64(&addresses)
									 : cursor_u32(&addresses);
	}
	if (in->failed)
		return fail(reader, -EBADMSG, "a stack runs past the end of its block");
	return STEP_NO_ITEM;
}

static int read_sequence_point(struct nettrace_reader *reader, struct cursor *in,
			       struct nettrace_item *item)
{
	item->kind = NETTRACE_SEQUENCE_POINT;
	item->event.time = cursor_u64(in);
	item->sorted = true;
	for (uint32_t count = cursor_u32(in); count > 0 && !in->failed; count--) {
		uint64_t thread = cursor_u64(in);
		if (count_loss(reader, thread, cursor_u32(in), 0, item) < 0)
			return reader->error;
	}
	if (in->failed)
		return fail(reader, -EBADMSG, "a sequence point is too short");
	map_deinit(&reader->stack_offsets);
	reader->n_frames = 0;
	return STEP_ITEM;
}

static int read_header(struct nettrace_reader *reader, struct cursor *in,
		       struct nettrace_item *item)
{
	struct nettrace_header *header = &reader->header;
	struct tm utc = { 0 };
	utc.tm_year = cursor_u16(in) - 1900;
	utc.tm_mon = cursor_u16(in) - 1;
	utc.tm_wday = cursor_u16(in);
	utc.tm_mday = cursor_u16(in);
	utc.tm_hour = cursor_u16(in);
	utc.tm_min = cursor_u16(in);
	utc.tm_sec = cursor_u16(in);
	time_t seconds = timegm(&utc);
	header->sync_unix_ns = MAX(seconds, 0) * NS_PER_SECOND + cursor_u16(in) * NS_PER_MS;
	header->sync_ticks = cursor_u64(in);
	header->ticks_per_second = cursor_u64(in);
	reader->pointer_size = cursor_u32(in);
	header->pid = cursor_u32(in);
	header->n_cpus = cursor_u32(in);
	header->sampling_rate_ns = cursor_u32(in);
	if (header->ticks_per_second == 0 ||
	    (reader->pointer_size != sizeof(uint64_t) && reader->pointer_size != sizeof(uint32_t)))
		return fail(reader, -EBADMSG, "its header has no clock rate or pointer size");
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
		return enter_records(reader, BLOCK_EVENTS, body);
	if (!strcmp(type, "MetadataBlock"))
		return enter_records(reader, BLOCK_METADATA, body);
	if (!strcmp(type, "StackBlock"))
		return read_stacks(reader, body);
	if (!strcmp(type, "SPBlock"))
		return read_sequence_point(reader, body, item);
	return fail(reader, -EBADMSG, "it has a block of an unknown type");
}

/* Nothing is consumed until the object is whole. */
static int read_object(struct nettrace_reader *reader, struct nettrace_item *item)
{
	struct cursor in = unread(reader);
	if (*in.at == WIRE_NULL && reader->has_header) {
		reader->ended = true;
		item->kind = NETTRACE_END;
		return STEP_ITEM;
	}
	static const uint8_t opening[] = { WIRE_BEGIN, WIRE_BEGIN, WIRE_NULL };
	if (memcmp(in.at, opening, MIN(in.left, sizeof(opening))) != 0)
		return fail(reader, -EBADMSG, "a block does not start where it should");
	cursor_take(&in, sizeof(opening));
	uint32_t version = cursor_u32(&in), least_reader = cursor_u32(&in);
	uint32_t name_size = cursor_u32(&in);
	if (name_size >= TYPE_NAME_MAX)
		return fail(reader, -EBADMSG, "it has a block of an unknown type");
	const uint8_t *name = cursor_take(&in, name_size);
	cursor_u8(&in);
	uint32_t size = reader->has_header ? cursor_u32(&in) : TRACE_BODY_SIZE;
	if (in.failed)
		return STEP_NEEDS_BYTES;

	char type[TYPE_NAME_MAX] = { 0 };
	memcpy(type, name, name_size);
	if (!reader->has_header && (strcmp(type, "Trace") != 0 || version < WIRE_TRACE_VERSION ||
				    least_reader > WIRE_TRACE_VERSION))
		return fail(reader, -EPROTONOSUPPORT, "it is not version 4 of the nettrace format");
	if (size > NETTRACE_READER_BLOCK_MAX)
		return fail(reader, -EFBIG, "a block is too large");
	if (reader->has_header)
		cursor_take(&in, padding_at(reader, &in));
	struct cursor body = cursor_over(cursor_take(&in, size), size);
	uint8_t closing = cursor_u8(&in);
	if (in.failed)
		return STEP_NEEDS_BYTES;
	if (closing != WIRE_END)
		return fail(reader, -EBADMSG, "a block does not end where it should");
	consume(reader, &in);
	reader->whole_bytes = reader->n_dropped + reader->position;
	return read_body(reader, type, &body, item);
}

static int read_magic(struct nettrace_reader *reader)
{
	struct cursor in = unread(reader);
	if (memcmp(in.at, WIRE_MAGIC, MIN(in.left, strlen("Nettrace"))) != 0)
		return fail(reader, -EPROTONOSUPPORT, "it is not in the nettrace format");
	if (memcmp(in.at, WIRE_MAGIC, MIN(in.left, WIRE_MAGIC_SIZE)) != 0)
		return fail(reader, -EPROTONOSUPPORT, "it is not version 4 of the nettrace format");
	if (!cursor_take(&in, WIRE_MAGIC_SIZE))
		return STEP_NEEDS_BYTES;
	consume(reader, &in);
	reader->started = true;
	return STEP_NO_ITEM;
}

int nettrace_reader_next(struct nettrace_reader *reader, struct nettrace_item *item)
{
	int r = reader->error ?: STEP_NO_ITEM;
	*item = (struct nettrace_item){ 0 };
	while (r == STEP_NO_ITEM) {
		if (reader->ended || reader->position == reader->input.size)
			return 0;
		if (!reader->started)
			r = read_magic(reader);
		else if (reader->block == BLOCK_NONE)
			r = read_object(reader, item);
		else
			r = read_record(reader, item);
	}
	return r;
}

int nettrace_reader_feed(struct nettrace_reader *reader, const void *bytes, size_t size)
{
	if (reader->error || reader->ended)
		return reader->error;
	if (reader->position > 0)
		buffer_drop_front(&reader->input, reader->position);
	reader->n_dropped += TAKE(reader->position, 0);
	buffer_append(&reader->input, bytes, size);
	return reader->input.failed ? out_of_memory(reader) : 0;
}

int nettrace_reader_new(struct nettrace_reader **out)
{
	*out = calloc(1, sizeof(**out));
	return *out ? 0 : -ENOMEM;
}

void nettrace_reader_free(struct nettrace_reader *reader)
{
	if (!reader)
		return;
	MAP_FOREACH(entry, &reader->metadata)
		free(entry->pointer);
	map_deinit(&reader->metadata);
	map_deinit(&reader->sequences);
	map_deinit(&reader->stack_offsets);
	buffer_deinit(&reader->input);
	buffer_deinit(&reader->scratch);
	free(reader->frames);
	free(reader);
}

const struct nettrace_header *nettrace_reader_header(const struct nettrace_reader *reader)
{
	return reader->has_header ? &reader->header : NULL;
}

bool nettrace_reader_ended(const struct nettrace_reader *reader)
{
	return reader->ended;
}

uint64_t nettrace_reader_whole_bytes(const struct nettrace_reader *reader)
{
	return reader->whole_bytes;
}

size_t nettrace_reader_held_bytes(const struct nettrace_reader *reader)
{
	size_t n_entries = reader->metadata.capacity + reader->sequences.capacity +
			   reader->stack_offsets.capacity;
	return reader->input.capacity + reader->scratch.capacity + reader->metadata_bytes +
	       reader->frames_capacity * sizeof(*reader->frames) +
	       n_entries * sizeof(struct map_entry);
}

const char *nettrace_reader_error(const struct nettrace_reader *reader)
{
	return reader->error_text ?: "";
}
