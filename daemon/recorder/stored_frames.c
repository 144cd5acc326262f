#include "daemon/recorder/stored_frames.h"

#include "base/hash.h"

/* The first byte of a definition. */
enum definition_flags {
	DEFINES_LOCATION = 1 << 0,
	SAME_METHOD = 1 << 1, /* function, binary, token and file are those of an earlier frame */
	SAME_BINARY = 1 << 2,
	NEW_BINARY = 1 << 3,
	HAS_LINE = 1 << 4, /* and so no offset */
	HAS_CALLEE = 1 << 5,
	CALLEE_IS_INLINED = 1 << 6,
};

/* The kind in the top byte of a method's token is always this one, and so is not stored. */
#define METHOD_TOKEN 0x06000000

_Static_assert(BINARY_ASSEMBLY == 0 && BINARY_ELF == 1 && ORIGIN_UNKNOWN == 0 &&
		       ORIGIN_APPLICATION == 1 && ORIGIN_PACKAGE == 2 && ORIGIN_FRAMEWORK == 3,
	       "these numbers are in users' files");

void frame_writer_deinit(struct frame_writer *writer)
{
	map_deinit(&writer->by_hash);
	map_deinit(&writer->by_method);
	map_deinit(&writer->by_binary);
	frame_writer_start_chunk(writer);
}

size_t frame_writer_held_bytes(const struct frame_writer *writer)
{
	size_t n_entries =
		writer->by_hash.capacity + writer->by_method.capacity + writer->by_binary.capacity;
	return n_entries * sizeof(struct map_entry) + writer->numbers.capacity +
	       writer->texts.capacity;
}

void frame_writer_start_chunk(struct frame_writer *writer)
{
	buffer_deinit(&writer->numbers);
	buffer_deinit(&writer->texts);
}

static void write_function(struct frame_writer *writer, const struct function *function)
{
	buffer_u8(&writer->texts, function->kind);
	stored_text_write(&writer->texts, function->module);
	stored_text_write(&writer->texts, function->scope);
	stored_text_write(&writer->texts, function->name);
	stored_text_write(&writer->texts, function->signature);
}

static void write_binary(struct frame_writer *writer, const struct binary *binary)
{
	buffer_u8(&writer->numbers, binary->kind);
	buffer_u8(&writer->numbers, binary->origin);
	stored_text_write(&writer->texts, binary->name);
	stored_text_write(&writer->texts, binary->id);
	stored_text_write(&writer->texts, binary->problem);
}

/* Returns the frame that was first to have the key, or else notes `number` and returns 0. */
static uint32_t find_first(struct frame_writer *writer, struct map *map, uint64_t key,
			   uint32_t number)
{
	uint32_t first = (uint32_t)map_get(map, key);
	if (!first)
		writer->numbers.failed |= map_put(map, key, number) < 0;
	return first;
}

static void write_located(struct frame_writer *writer, const struct frame *frame, uint32_t number,
			  uint32_t callee)
{
	const struct location *location = frame->location;
	const struct binary *binary = location->binary;
	struct buffer *numbers = &writer->numbers;
	uint64_t method = hash_mix(frame->function->hash, binary ? binary->hash : 0);
	method = hash_string(hash_mix(method, location->token), location->file);
	method = hash_mix(method, location->line != 0);
	uint32_t same_method = find_first(writer, &writer->by_method, method, number);
	bool states_binary = binary && !same_method;
	uint32_t same_binary =
		states_binary ? find_first(writer, &writer->by_binary, binary->hash, number) : 0;

	buffer_u8(numbers, DEFINES_LOCATION | (same_method ? SAME_METHOD : 0) |
				   (same_binary	    ? SAME_BINARY
				    : states_binary ? NEW_BINARY
						    : 0) |
				   (location->line ? HAS_LINE : 0) | (callee ? HAS_CALLEE : 0) |
				   (location->is_inlined ? CALLEE_IS_INLINED : 0));
	if (same_method) {
		buffer_varint(numbers, same_method);
	} else {
		write_function(writer, frame->function);
		if (same_binary)
			buffer_varint(numbers, same_binary);
		else if (binary)
			write_binary(writer, binary);
		buffer_varint(numbers, location->token ? location->token ^ METHOD_TOKEN : 0);
		if (location->line)
			stored_text_write(&writer->texts, location->file);
	}
	/* LOCATION_NO_OFFSET becomes 0. */
	buffer_varint(numbers, location->line ?: location->offset + 1);
	if (callee)
		buffer_varint(numbers, number - callee);
}

uint32_t frame_writer_add(struct frame_writer *writer, struct tree *tree, const struct frame *frame)
{
	uint32_t number = (uint32_t)map_get(&writer->by_hash, frame->hash), callee = 0;
	if (number)
		return number;
	if (frame->location && frame->location->callee)
		callee = frame_writer_add(writer, tree, frame->location->callee);
	number = tree_add_frame(tree, frame);
	writer->numbers.failed |= !number || map_put(&writer->by_hash, frame->hash, number) < 0;
	if (frame->location) {
		write_located(writer, frame, number, callee);
	} else {
		buffer_u8(&writer->numbers, 0);
		write_function(writer, frame->function);
	}
	return writer->numbers.failed ? 0 : number;
}

void frame_writer_write(const struct frame_writer *writer, struct buffer *out)
{
	buffer_varint(out, writer->numbers.size);
	buffer_append(out, writer->numbers.bytes, writer->numbers.size);
	buffer_append(out, writer->texts.bytes, writer->texts.size);
	out->failed |= writer->numbers.failed || writer->texts.failed;
}

struct frame_reader {
	struct cursor numbers;
	struct cursor *texts;
	struct frame_table *table;
	const struct tree *tree;
};

static const struct function *read_function(struct cursor *in, struct frame_table *table)
{
	struct function function = { .kind = cursor_u8(in) };
	function.module = stored_text_read(in);
	function.scope = stored_text_read(in);
	function.name = stored_text_read(in);
	function.signature = stored_text_read(in);
	if (function.kind > FRAME_LABEL)
		cursor_fail(in);
	return in->failed ? NULL : function_intern(table, &function);
}

static const struct binary *read_binary(struct frame_reader *reader)
{
	struct binary binary = { .kind = cursor_u8(&reader->numbers) };
	binary.origin = cursor_u8(&reader->numbers);
	binary.name = stored_text_read(reader->texts);
	binary.id = stored_text_read(reader->texts);
	binary.problem = stored_text_read(reader->texts);
	if (binary.kind >= N_BINARY_KINDS || binary.origin >= N_ORIGINS)
		cursor_fail(reader->texts);
	return reader->texts->failed ? NULL : binary_intern(reader->table, &binary);
}

/* NULL if the frame was in a missing chunk. */
static const struct frame *earlier_frame(struct frame_reader *reader, uint64_t number)
{
	if (number > 0 && number <= reader->tree->n_frames)
		return reader->tree->frames[number - 1];
	cursor_fail(&reader->numbers);
	return NULL;
}

/* Reads all of a frame but its line, offset and callee. False if its location is not known. */
static bool read_method(struct frame_reader *reader, uint8_t flags,
			const struct function **function, struct location *location)
{
	struct cursor *numbers = &reader->numbers;
	if (flags & SAME_METHOD) {
		const struct frame *earlier = earlier_frame(reader, cursor_varint(numbers));
		*function = earlier ? earlier->function : NULL;
		if (!earlier || !earlier->location)
			return false;
		*location = *earlier->location;
		return true;
	}
	*function = read_function(reader->texts, reader->table);
	if (flags & SAME_BINARY) {
		const struct frame *earlier = earlier_frame(reader, cursor_varint(numbers));
		location->binary = earlier && earlier->location ? earlier->location->binary : NULL;
	} else if (flags & NEW_BINARY) {
		location->binary = read_binary(reader);
	}
	uint32_t token = (uint32_t)cursor_varint(numbers);
	location->token = token ? token ^ METHOD_TOKEN : 0;
	if (flags & HAS_LINE)
		location->file = stored_text_read(reader->texts);
	return true;
}

static const struct frame *read_frame(struct frame_reader *reader)
{
	struct cursor *numbers = &reader->numbers;
	const struct function *function;
	struct location location = { 0 };
	uint8_t flags = cursor_u8(numbers);
	if (!(flags & DEFINES_LOCATION)) {
		function = read_function(reader->texts, reader->table);
		return function ? &function->frame : NULL;
	}

	bool has_location = read_method(reader, flags, &function, &location);
	uint64_t position = cursor_varint(numbers);
	location.line = flags & HAS_LINE ? (uint32_t)position : 0;
	location.offset = flags & HAS_LINE ? LOCATION_NO_OFFSET : position - 1;
	location.is_inlined = flags & CALLEE_IS_INLINED;
	location.callee = NULL;
	if (flags & HAS_CALLEE)
		location.callee =
			earlier_frame(reader, reader->tree->n_frames + 1 - cursor_varint(numbers));
	if (!function || numbers->failed || reader->texts->failed)
		return NULL;
	return has_location ? frame_intern(reader->table, function, &location) : &function->frame;
}

bool frames_read(struct cursor *in, uint64_t count, struct frame_table *table, struct tree *tree)
{
	uint64_t size = cursor_varint(in);
	struct frame_reader reader = { cursor_over(cursor_take(in, size), size), in, table, tree };
	for (uint64_t i = 0; i < count && !in->failed; i++)
		if (!tree_add_frame(tree, read_frame(&reader)) || reader.numbers.failed)
			return false;
	return !in->failed;
}

bool frames_read_1(struct cursor *in, uint64_t count, struct frame_table *table, struct tree *tree)
{
	for (uint64_t i = 0; i < count; i++) {
		const struct function *function = read_function(in, table);
		if (!function || !tree_add_frame(tree, &function->frame))
			return false;
	}
	return true;
}
