#include "proto/nettrace_writer.h"

#include "base/clock.h"
#include "base/map.h"
#include "proto/nettrace_wire.h"

#define FULL_BLOCK_BYTES (64 << 10)
#define CAPTURE_THREAD 1
/* Readers take a larger step in the sequence for a step backwards. */
#define LARGEST_GAP (UINT32_C(1) << 30)
/* The memory that a stack takes in the writer and in a reader, beyond its addresses. */
#define STACK_OVERHEAD_BYTES 32

/* Records are compressed against the one before, from zero at the start of a block. */
struct block {
	struct buffer records;
	struct nettrace_event previous;
	uint32_t previous_sequence;
	uint64_t first_time;
};

struct nettrace_writer {
	struct buffer *output;
	uint64_t stream_size; /* padding depends on it, and the output may have been drained */
	uint64_t time;
	uint32_t sequence;
	uint32_t n_pending_lost;
	uint32_t n_metadata;
	struct block metadata, events;

	struct map stack_ids;
	struct buffer stacks;
	uint32_t n_stacks, n_pending_stacks;
	size_t stack_bytes;

	struct buffer scratch;
};

static void emit(struct nettrace_writer *writer, const void *bytes, size_t size)
{
	buffer_append(writer->output, bytes, size);
	writer->stream_size += size;
}

static void emit_u8(struct nettrace_writer *writer, uint8_t value)
{
	emit(writer, &value, sizeof(value));
}

static void emit_u32(struct nettrace_writer *writer, uint32_t value)
{
	emit(writer, &value, sizeof(value));
}

static void emit_u64(struct nettrace_writer *writer, uint64_t value)
{
	emit(writer, &value, sizeof(value));
}

static void emit_and_clear(struct nettrace_writer *writer, struct buffer *buffer)
{
	writer->output->failed |= buffer->failed;
	emit(writer, buffer->bytes, buffer->size);
	buffer_clear(buffer);
}

static void begin_object(struct nettrace_writer *writer, const char *type, uint32_t version)
{
	emit(writer, (uint8_t[]){ WIRE_BEGIN, WIRE_BEGIN, WIRE_NULL }, 3);
	emit_u32(writer, version);
	emit_u32(writer, version); /* the oldest reader that understands it */
	emit_u32(writer, strlen(type));
	emit(writer, type, strlen(type));
	emit_u8(writer, WIRE_END);
}

static void begin_block(struct nettrace_writer *writer, const char *type, size_t size)
{
	begin_object(writer, type, WIRE_BLOCK_VERSION);
	emit_u32(writer, size);
	while (writer->stream_size % WIRE_ALIGNMENT)
		emit_u8(writer, 0);
}

static void emit_header(struct nettrace_writer *writer, const struct nettrace_header *header)
{
	struct tm utc;
	gmtime_r(&(time_t){ header->sync_unix_ns / NS_PER_SECOND }, &utc);
	uint16_t date[] = {
		utc.tm_year + 1900, utc.tm_mon + 1,
		utc.tm_wday,	    utc.tm_mday,
		utc.tm_hour,	    utc.tm_min,
		utc.tm_sec,	    header->sync_unix_ns % NS_PER_SECOND / NS_PER_MS,
	};
	emit(writer, WIRE_MAGIC, WIRE_MAGIC_SIZE);
	begin_object(writer, "Trace", WIRE_TRACE_VERSION);
	emit(writer, date, sizeof(date));
	emit_u64(writer, header->sync_ticks);
	emit_u64(writer, header->ticks_per_second ?: NS_PER_SECOND);
	emit_u32(writer, sizeof(uint64_t));
	emit_u32(writer, header->pid);
	emit_u32(writer, header->n_cpus);
	emit_u32(writer, header->sampling_rate_ns);
	emit_u8(writer, WIRE_END);
}

static void flush_records(struct nettrace_writer *writer, const char *type, struct block *block)
{
	writer->output->failed |= block->records.failed;
	if (block->records.size == 0)
		return;
	begin_block(writer, type, WIRE_BLOCK_HEADER_SIZE + block->records.size);
	emit(writer, (uint16_t[]){ WIRE_BLOCK_HEADER_SIZE, WIRE_BLOCK_COMPRESSED }, 4);
	emit_u64(writer, block->first_time);
	emit_u64(writer, block->previous.time);
	emit_and_clear(writer, &block->records);
	emit_u8(writer, WIRE_END);
	*block = (struct block){ .records = block->records };
}

static void flush_stacks(struct nettrace_writer *writer)
{
	if (writer->n_pending_stacks == 0)
		return;
	begin_block(writer, "StackBlock", 2 * sizeof(uint32_t) + writer->stacks.size);
	emit_u32(writer, writer->n_stacks - writer->n_pending_stacks + 1);
	emit_u32(writer, TAKE(writer->n_pending_stacks, 0));
	emit_and_clear(writer, &writer->stacks);
	emit_u8(writer, WIRE_END);
}

void nettrace_writer_flush(struct nettrace_writer *writer)
{
	flush_records(writer, "MetadataBlock", &writer->metadata);
	flush_stacks(writer);
	flush_records(writer, "EventBlock", &writer->events);
}

static void emit_sequence_point(struct nettrace_writer *writer)
{
	nettrace_writer_flush(writer);
	writer->sequence += TAKE(writer->n_pending_lost, 0);
	begin_block(writer, "SPBlock", 2 * (sizeof(uint64_t) + sizeof(uint32_t)));
	emit_u64(writer, writer->time);
	emit_u32(writer, 1);
	emit_u64(writer, CAPTURE_THREAD);
	emit_u32(writer, writer->sequence);
	emit_u8(writer, WIRE_END);
	map_clear(&writer->stack_ids);
	writer->n_stacks = 0;
	writer->stack_bytes = 0;
}

static uint8_t changed_fields(const struct nettrace_event *event, const struct nettrace_event *last)
{
	return (event->metadata_id != last->metadata_id ? WIRE_METADATA_ID : 0) |
	       (event->cpu != last->cpu ? WIRE_SEQUENCE : 0) |
	       (event->tid != last->tid ? WIRE_THREAD : 0) |
	       (event->stack_id != last->stack_id ? WIRE_STACK_ID : 0) |
	       (memcmp(event->activity_id, last->activity_id, NETTRACE_ACTIVITY_ID_SIZE) != 0
			? WIRE_ACTIVITY_ID
			: 0) |
	       (memcmp(event->related_activity_id, last->related_activity_id,
		       NETTRACE_ACTIVITY_ID_SIZE) != 0
			? WIRE_RELATED_ACTIVITY_ID
			: 0) |
	       (event->payload_size != last->payload_size ? WIRE_PAYLOAD_SIZE : 0);
}

/* Metadata records have no sequence number. */
static void append_record(struct block *block, const struct nettrace_event *event, uint64_t time,
			  uint32_t sequence)
{
	struct buffer *out = &block->records;
	uint32_t gap = sequence - block->previous_sequence - 1;
	uint8_t fields = WIRE_SORTED | changed_fields(event, &block->previous);
	if (event->metadata_id && (out->size == 0 || gap > 0))
		fields |= WIRE_SEQUENCE;
	if (out->size == 0)
		block->first_time = time;

	buffer_u8(out, fields);
	if (fields & WIRE_METADATA_ID)
		buffer_varint(out, event->metadata_id);
	if (fields & WIRE_SEQUENCE) {
		buffer_varint(out, gap);
		buffer_varint(out, CAPTURE_THREAD);
		buffer_varint(out, event->cpu);
	}
	if (fields & WIRE_THREAD)
		buffer_varint(out, event->tid);
	if (fields & WIRE_STACK_ID)
		buffer_varint(out, event->stack_id);
	buffer_varint(out, time - block->previous.time);
	if (fields & WIRE_ACTIVITY_ID)
		buffer_append(out, event->activity_id, NETTRACE_ACTIVITY_ID_SIZE);
	if (fields & WIRE_RELATED_ACTIVITY_ID)
		buffer_append(out, event->related_activity_id, NETTRACE_ACTIVITY_ID_SIZE);
	if (fields & WIRE_PAYLOAD_SIZE)
		buffer_varint(out, event->payload_size);
	buffer_append(out, event->payload, event->payload_size);

	block->previous = *event;
	block->previous.time = time;
	block->previous_sequence = sequence;
}

static void flush_if_full(struct nettrace_writer *writer)
{
	if (writer->metadata.records.size + writer->stacks.size + writer->events.records.size >=
	    FULL_BLOCK_BYTES)
		nettrace_writer_flush(writer);
}

int nettrace_writer_new(struct nettrace_writer **out, struct buffer *output,
			const struct nettrace_header *header)
{
	_cleanup_(nettrace_writer_freep) struct nettrace_writer *writer =
		calloc(1, sizeof(*writer));
	if (!writer)
		return -ENOMEM;
	writer->output = output;
	writer->time = header->sync_ticks;
	emit_header(writer, header);
	if (output->failed)
		return -ENOMEM;
	*out = TAKE_PTR(writer);
	return 0;
}

void nettrace_writer_free(struct nettrace_writer *writer)
{
	if (!writer)
		return;
	buffer_deinit(&writer->metadata.records);
	buffer_deinit(&writer->events.records);
	buffer_deinit(&writer->stacks);
	buffer_deinit(&writer->scratch);
	map_deinit(&writer->stack_ids);
	free(writer);
}

static void describe(struct buffer *out, const struct nettrace_metadata *metadata,
		     const char *const *string_fields)
{
	uint32_t n_fields = 0;
	while (string_fields && string_fields[n_fields])
		n_fields++;
	wire_write_text(out, metadata->provider, NETTRACE_PAYLOAD_MAX);
	buffer_u32(out, metadata->event_id);
	wire_write_text(out, metadata->name ?: "", NETTRACE_PAYLOAD_MAX);
	buffer_u64(out, metadata->keywords);
	buffer_u32(out, metadata->version);
	buffer_u32(out, metadata->level);
	buffer_u32(out, n_fields);
	for (uint32_t i = 0; i < n_fields; i++) {
		buffer_u32(out, WIRE_TYPE_STRING);
		wire_write_text(out, string_fields[i], NETTRACE_PAYLOAD_MAX);
	}
}

int nettrace_writer_add_metadata(struct nettrace_writer *writer,
				 const struct nettrace_metadata *metadata,
				 const char *const *string_fields)
{
	struct buffer *payload = &writer->scratch;
	if (writer->n_metadata == INT32_MAX)
		return -EMSGSIZE;
	buffer_clear(payload);
	buffer_u32(payload, writer->n_metadata + 1);
	if (!metadata->raw)
		describe(payload, metadata, string_fields);
	else if (metadata->raw_size > sizeof(uint32_t))
		buffer_append(payload, metadata->raw + sizeof(uint32_t),
			      metadata->raw_size - sizeof(uint32_t));
	else
		return -EBADMSG;
	if (payload->size > NETTRACE_PAYLOAD_MAX)
		return -EMSGSIZE;

	writer->output->failed |= payload->failed;
	struct nettrace_event record = { .payload = payload->bytes, .payload_size = payload->size };
	append_record(&writer->metadata, &record, writer->time, 0);
	flush_if_full(writer);
	return (int)++writer->n_metadata;
}

uint32_t nettrace_writer_find_stack(const struct nettrace_writer *writer, uint64_t hash)
{
	return map_get(&writer->stack_ids, hash);
}

uint32_t nettrace_writer_add_stack(struct nettrace_writer *writer, uint64_t hash,
				   const uint64_t *addresses, size_t n_addresses)
{
	size_t size = MIN(n_addresses, NETTRACE_STACK_MAX_FRAMES) * sizeof(*addresses);
	if (size == 0)
		return 0;
	if (writer->stack_bytes + size > NETTRACE_WRITER_STACK_BYTES)
		emit_sequence_point(writer);
	writer->stack_bytes += size + STACK_OVERHEAD_BYTES;
	writer->n_pending_stacks++;
	buffer_u32(&writer->stacks, size);
	buffer_append(&writer->stacks, addresses, size);
	if (map_put(&writer->stack_ids, hash, ++writer->n_stacks) < 0)
		writer->output->failed = true;
	flush_if_full(writer);
	return writer->n_stacks;
}

int nettrace_writer_add_event(struct nettrace_writer *writer, const struct nettrace_event *event)
{
	if (event->payload_size > NETTRACE_PAYLOAD_MAX) {
		nettrace_writer_add_loss(writer, 1);
		return -EMSGSIZE;
	}
	/* Readers ignore a gap before the first event, so such a gap is put before the second. */
	if (writer->sequence > 0)
		writer->sequence += TAKE(writer->n_pending_lost, 0);
	writer->time = MAX(writer->time, event->time);
	append_record(&writer->events, event, writer->time, ++writer->sequence);
	flush_if_full(writer);
	return 0;
}

void nettrace_writer_add_loss(struct nettrace_writer *writer, uint64_t n_events)
{
	writer->n_pending_lost += MIN(n_events, LARGEST_GAP - writer->n_pending_lost);
}

uint64_t nettrace_writer_time(const struct nettrace_writer *writer)
{
	return writer->time;
}

void nettrace_writer_finish(struct nettrace_writer *writer)
{
	emit_sequence_point(writer);
	emit_u8(writer, WIRE_NULL);
}

size_t nettrace_writer_held_bytes(const struct nettrace_writer *writer)
{
	return writer->stack_ids.capacity * sizeof(struct map_entry) + writer->stacks.capacity +
	       writer->metadata.records.capacity + writer->events.records.capacity;
}
