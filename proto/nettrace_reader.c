#include "proto/nettrace_reader.h"

#include "proto/nettrace_v4.h"
#include "proto/nettrace_v6.h"

#define FORMAT_NAME "Nettrace"

/* Version 4 goes on with the length of a string. Later ones have 0 there, and then two numbers. */
static int read_magic(struct nettrace_reader *reader)
{
	struct cursor in = parser_unread(reader), later = in;
	if (memcmp(in.at, FORMAT_NAME, MIN(in.left, strlen(FORMAT_NAME))) != 0)
		return parser_fail(reader, -EPROTONOSUPPORT, "it is not in the nettrace format");
	cursor_take(&later, strlen(FORMAT_NAME));
	uint32_t reserved = cursor_u32(&later), major = cursor_u32(&later);
	cursor_u32(&later); /* every minor version can be read */
	if (later.failed)
		return STEP_NEEDS_BYTES;
	if (reserved == 0 && major == 6 && reader->accepts_version_6) {
		reader->header.version = major;
		in = later;
	} else if (memcmp(in.at, WIRE_MAGIC, MIN(in.left, WIRE_MAGIC_SIZE)) != 0) {
		return parser_fail(
			reader, -EPROTONOSUPPORT,
			reader->accepts_version_6
				? "it is neither version 4 nor version 6 of the nettrace format"
				: "it is not version 4 of the nettrace format");
	} else if (cursor_take(&in, WIRE_MAGIC_SIZE)) {
		reader->header.version = WIRE_TRACE_VERSION;
	} else {
		return STEP_NEEDS_BYTES;
	}
	parser_consume(reader, &in);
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
		else if (reader->header.version == WIRE_TRACE_VERSION)
			r = nettrace_v4_step(reader, item);
		else
			r = nettrace_v6_step(reader, item);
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
	return reader->input.failed ? parser_out_of_memory(reader) : 0;
}

int nettrace_reader_new(struct nettrace_reader **out)
{
	*out = calloc(1, sizeof(**out));
	return *out ? 0 : -ENOMEM;
}

void nettrace_reader_accept_version_6(struct nettrace_reader *reader)
{
	reader->accepts_version_6 = true;
}

void nettrace_reader_free(struct nettrace_reader *reader)
{
	if (!reader)
		return;
	parser_forget_metadata(reader);
	map_deinit(&reader->threads);
	map_deinit(&reader->sequences);
	map_deinit(&reader->stack_offsets);
	buffer_deinit(&reader->input);
	buffer_deinit(&reader->scratch);
	free(reader->frames);
	free(reader);
}

void nettrace_reader_find_stack(const struct nettrace_reader *reader, uint32_t id,
				struct nettrace_item *item)
{
	parser_find_stack(reader, id, item);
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

struct cursor nettrace_reader_end_marker(const struct nettrace_reader *reader)
{
	static const uint8_t version_4[] = { WIRE_NULL }, version_6[sizeof(uint32_t)] = { 0 };
	return reader->header.version == WIRE_TRACE_VERSION
		       ? cursor_over(version_4, sizeof(version_4))
		       : cursor_over(version_6, sizeof(version_6));
}

size_t nettrace_reader_held_bytes(const struct nettrace_reader *reader)
{
	size_t n_entries = reader->metadata.capacity + reader->sequences.capacity +
			   reader->stack_offsets.capacity + reader->threads.capacity;
	return reader->input.capacity + reader->scratch.capacity + reader->metadata_bytes +
	       reader->frames_capacity * sizeof(*reader->frames) +
	       n_entries * sizeof(struct map_entry);
}

const char *nettrace_reader_error(const struct nettrace_reader *reader)
{
	return reader->error_text ?: "";
}
