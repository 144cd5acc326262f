#include "proto/nettrace_parser.h"

#include "base/array.h"
#include "base/clock.h"

/* Keeps a sequence number of 0 apart from an absent map entry. */
#define SEQUENCE_KNOWN (UINT64_C(1) << 32)

int parser_fail(struct nettrace_reader *reader, int error, const char *text)
{
	reader->error_text = text;
	return reader->error = error;
}

int parser_out_of_memory(struct nettrace_reader *reader)
{
	return parser_fail(reader, -ENOMEM, "out of memory");
}

struct cursor parser_unread(const struct nettrace_reader *reader)
{
	return cursor_over(reader->input.bytes + reader->position,
			   reader->input.size - reader->position);
}

void parser_consume(struct nettrace_reader *reader, const struct cursor *in)
{
	reader->position = (size_t)(in->at - reader->input.bytes);
}

int parser_read_clock(struct nettrace_reader *reader, struct cursor *in)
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
	if (header->ticks_per_second == 0 ||
	    (reader->pointer_size != sizeof(uint64_t) && reader->pointer_size != sizeof(uint32_t)))
		return parser_fail(reader, -EBADMSG,
				   "its header has no clock rate or pointer size");
	return 0;
}

int parser_enter_records(struct nettrace_reader *reader, enum block_kind kind, struct cursor *in)
{
	struct cursor header = *in;
	uint16_t header_size = cursor_u16(&header);
	reader->compressed = cursor_u16(&header) & WIRE_BLOCK_COMPRESSED;
	if (header_size < WIRE_BLOCK_HEADER_SIZE || !cursor_take(in, header_size))
		return parser_fail(reader, -EBADMSG, "a block has a bad header");
	parser_consume(reader, in);
	reader->block = kind;
	reader->block_left = in->left;
	reader->record = (struct record){ 0 };
	return STEP_NO_ITEM;
}

uint8_t parser_read_compressed_start(struct cursor *in, struct record *record)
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
		record->thread = cursor_varint(in);
	if (fields & WIRE_STACK_ID)
		event->stack_id = cursor_varint(in);
	event->time += cursor_varint(in);
	record->sorted = fields & WIRE_SORTED;
	return fields;
}

void parser_read_plain_start(struct cursor *in, struct record *record)
{
	struct nettrace_event *event = &record->event;
	cursor_u32(in); /* its size, which follows from the payload's */
	uint32_t id = cursor_u32(in);
	event->metadata_id = id & ~WIRE_UNSORTED_BIT;
	record->sorted = !(id & WIRE_UNSORTED_BIT);
	record->sequence = cursor_u32(in);
	record->thread = cursor_u64(in);
	record->capture_thread = cursor_u64(in);
	event->cpu = cursor_u32(in);
	event->stack_id = cursor_u32(in);
	event->time = cursor_u64(in);
}

int parser_read_stacks(struct nettrace_reader *reader, struct cursor *in)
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
			return parser_fail(reader, -EFBIG,
					   "it has too many stacks between sequence points");
		if (ARRAY_RESERVE(reader->frames, reader->frames_capacity, wanted) < 0 ||
		    map_put(&reader->stack_offsets, id, reader->n_frames + 1) < 0)
			return parser_out_of_memory(reader);
		reader->frames[reader->n_frames++] = n_frames;
		while (reader->n_frames < wanted)
			reader->frames[reader->n_frames++] =
				reader->pointer_size == sizeof(uint64_t) ? cursor_u64(&addresses)
									 : cursor_u32(&addresses);
	}
	if (in->failed)
		return parser_fail(reader, -EBADMSG, "a stack runs past the end of its block");
	return STEP_NO_ITEM;
}

void parser_find_stack(const struct nettrace_reader *reader, uint32_t id,
		       struct nettrace_item *item)
{
	uint64_t offset = map_get(&reader->stack_offsets, id);
	item->event.stack_id = id;
	item->stack = offset ? &reader->frames[offset] : NULL;
	item->n_frames = offset ? reader->frames[offset - 1] : 0;
}

void parser_forget_stacks(struct nettrace_reader *reader)
{
	map_deinit(&reader->stack_offsets);
	reader->n_frames = 0;
}

int parser_add_metadata(struct nettrace_reader *reader, struct nettrace_metadata parsed,
			size_t name_offset, struct nettrace_item *item)
{
	const struct buffer *text = &reader->scratch;
	if (map_get(&reader->metadata, parsed.id))
		return parser_fail(reader, -EBADMSG, "a metadata id is defined twice");

	size_t size = sizeof(parsed) + text->size + parsed.raw_size;
	reader->metadata_bytes += size;
	if (reader->metadata_bytes > NETTRACE_READER_METADATA_BYTES)
		return parser_fail(reader, -EFBIG, "it has too much metadata");
	_cleanup_free_ struct nettrace_metadata *metadata = malloc(size);
	if (text->failed || !metadata ||
	    map_put_pointer(&reader->metadata, parsed.id, metadata) < 0)
		return parser_out_of_memory(reader);
	char *copy = memcpy(metadata + 1, text->bytes, text->size);
	parsed.provider = copy;
	parsed.name = copy + name_offset;
	if (parsed.raw)
		parsed.raw = memcpy(copy + text->size, parsed.raw, parsed.raw_size);
	*metadata = parsed;
	item->kind = NETTRACE_METADATA;
	item->metadata = TAKE_PTR(metadata);
	return STEP_ITEM;
}

void parser_forget_metadata(struct nettrace_reader *reader)
{
	MAP_FOREACH(entry, &reader->metadata)
		free(entry->pointer);
	map_deinit(&reader->metadata);
	reader->metadata_bytes = 0;
}

int parser_count_loss(struct nettrace_reader *reader, uint64_t thread, uint32_t sequence,
		      uint32_t n_present, struct nettrace_item *item)
{
	uint64_t known = map_get(&reader->sequences, thread);
	int32_t gap = (int32_t)(sequence - (uint32_t)known - n_present);
	/* A sequence point gives a lower bound, so a number below the known one is no loss. */
	if (gap < 0 && n_present == 0)
		return 0;
	if (gap > 0 && (known || !reader->forgot_sequences))
		item->n_lost += (uint64_t)gap;
	if (!known && reader->sequences.count >= NETTRACE_READER_CAPTURE_THREADS) {
		map_clear(&reader->sequences);
		reader->forgot_sequences = true;
	}
	if (map_put(&reader->sequences, thread, sequence | SEQUENCE_KNOWN) < 0)
		return parser_out_of_memory(reader);
	return 0;
}

int parser_yield_event(struct nettrace_reader *reader, struct nettrace_item *item)
{
	const struct record *record = &reader->record;
	item->kind = NETTRACE_EVENT;
	item->event = record->event;
	item->sorted = record->sorted;
	item->metadata = map_get_pointer(&reader->metadata, record->event.metadata_id);
	if (!item->metadata)
		return parser_fail(reader, -EBADMSG, "an event uses undefined metadata");
	parser_find_stack(reader, record->event.stack_id, item);
	return parser_count_loss(reader, record->capture_thread, record->sequence, 1, item)
		       ?: STEP_ITEM;
}
