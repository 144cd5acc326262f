#include "daemon/runtime/metadata/type_name.h"

#include "proto/frame.h"

#define RESERVED_CHARACTERS ",[]&*+\\"

static void print_escaped(struct reader *reader, const struct metadata *metadata, uint32_t row,
			  unsigned column, struct buffer *out)
{
	size_t start = out->size;
	metadata_string(reader, metadata,
			metadata_cell(reader, metadata, METADATA_TYPE_DEF, row, column), out);
	for (size_t i = start; i < MIN(out->size, FUNCTION_TEXT_MAX); i++) {
		if (!strchr(RESERVED_CHARACTERS, out->bytes[i]))
			continue;
		buffer_u8(out, 0);
		memmove(out->bytes + i + 1, out->bytes + i, out->size - 1 - i);
		out->bytes[i++] = '\\';
	}
}

static void print_nested(struct reader *reader, const struct metadata *metadata, uint32_t row,
			 unsigned depth, struct buffer *out)
{
	if (depth == TYPE_MAX_DEPTH)
		reader_fail(reader, -E2BIG);
	uint32_t outer = metadata_enclosing_type(reader, metadata, row);
	if (outer && !reader->error && out->size < FUNCTION_TEXT_MAX) {
		print_nested(reader, metadata, outer, depth + 1, out);
		buffer_u8(out, '+');
	}
	if (reader->error || out->size >= FUNCTION_TEXT_MAX)
		return;
	size_t start = out->size;
	print_escaped(reader, metadata, row, TYPE_COLUMN_NAMESPACE, out);
	if (out->size > start)
		buffer_u8(out, '.');
	print_escaped(reader, metadata, row, TYPE_COLUMN_NAME, out);
}

void type_name_print(struct reader *reader, const struct metadata *metadata, uint32_t row,
		     struct buffer *out)
{
	print_nested(reader, metadata, row, 0, out);
}
