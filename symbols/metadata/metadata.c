#include "symbols/metadata/metadata.h"

#include "base/array.h"
#include "proto/frame.h"
#include "symbols/metadata/compressed.h"
#include "symbols/metadata/schema.h"

#define ROOT_MAGIC 0x424a5342 /* "BSJB" */
#define ROOT_MAX_BYTES 1024
#define STREAM_NAME_MAX 32
#define HAS_EXTRA_WORD 0x40 /* among the heap flags */
#define TYPE_VISIBILITY_MASK 7
#define TYPE_FIRST_NESTED_VISIBILITY 2
#define NESTING_COLUMN_INNER 0
#define NESTING_COLUMN_OUTER 1
#define NESTING_ROWS_PER_READ 128

static struct cursor read_start(struct reader *reader, struct memory_span span, void *bytes,
				size_t size)
{
	size = MIN(size, span.size);
	reader_bytes(reader, span.address, bytes, size);
	return cursor_over(bytes, size);
}

/* Returns the stream of tables. */
static struct memory_span find_streams(struct reader *reader, struct memory_span root,
				       struct metadata *metadata)
{
	uint8_t bytes[ROOT_MAX_BYTES];
	struct cursor cursor = read_start(reader, root, bytes, sizeof(bytes));
	struct memory_span tables = { 0 };

	uint32_t magic = cursor_u32(&cursor);
	cursor_take(&cursor, 8);
	cursor_take(&cursor, cursor_u32(&cursor)); /* the version text */
	cursor_u16(&cursor);
	unsigned n_streams = cursor_u16(&cursor);
	if (magic != ROOT_MAGIC || n_streams > METADATA_MAX_STREAMS)
		cursor_fail(&cursor);

	for (unsigned i = 0; i < n_streams && !cursor.failed; i++) {
		uint64_t offset = cursor_u32(&cursor);
		struct memory_span stream = { root.address + offset, cursor_u32(&cursor) };
		size_t length = strnlen((const char *)cursor.at, MIN(cursor.left, STREAM_NAME_MAX));
		const char *name = (const char *)cursor_take(&cursor, roundup(length + 1, 4));
		if (!name || length == STREAM_NAME_MAX || offset + stream.size > root.size)
			cursor_fail(&cursor);
		else if (!strcmp(name, "#~") || !strcmp(name, "#-"))
			tables = stream;
		else if (!strcmp(name, "#Strings"))
			metadata->strings = stream;
		else if (!strcmp(name, "#Blob"))
			metadata->blobs = stream;
		else if (!strcmp(name, "#GUID"))
			metadata->guids = stream;
		else if (!strcmp(name, "#Pdb"))
			metadata->pdb = stream;
	}
	if (cursor.failed)
		reader_fail(reader, -EBADMSG);
	return tables;
}

void metadata_open(struct reader *reader, struct memory_span span, struct metadata *out)
{
	struct metadata metadata = { 0 };
	struct memory_span stream = find_streams(reader, span, &metadata);
	uint8_t bytes[24 + (SCHEMA_MAX_TABLES + 1) * sizeof(uint32_t)];
	struct cursor cursor = read_start(reader, stream, bytes, sizeof(bytes));

	cursor_take(&cursor, 6);
	struct schema_sizes sizes = { .heap_flags = cursor_u8(&cursor) };
	cursor_u8(&cursor);
	uint64_t present = cursor_u64(&cursor), sorted = cursor_u64(&cursor);
	for (unsigned i = 0; i < SCHEMA_MAX_TABLES; i++)
		if (present >> i & 1)
			sizes.n_rows[i] = cursor_u32(&cursor);
	if (sizes.heap_flags & HAS_EXTRA_WORD)
		cursor_u32(&cursor);

	uint64_t end = schema_place(&sizes, stream.address + (cursor.at - bytes), metadata.tables);
	metadata.nesting_is_sorted = sorted >> schema_number(METADATA_NESTED_CLASS) & 1;
	if (cursor.failed || end - stream.address > stream.size)
		reader_fail(reader, -EBADMSG);
	*out = reader->error ? (struct metadata){ 0 } : metadata;
}

static void read_bytes(struct reader *reader, const struct metadata *metadata, uint64_t address,
		       void *out, size_t size)
{
	reader->cache = metadata->cache;
	reader_bytes(reader, address, out, size);
	reader->cache = NULL;
}

static uint64_t row_address(const struct metadata_rows *rows, uint32_t row)
{
	return rows->address + (uint64_t)(row - 1) * rows->size;
}

uint32_t metadata_cell(struct reader *reader, const struct metadata *metadata,
		       enum metadata_table table, uint32_t row, unsigned column)
{
	const struct metadata_rows *rows = &metadata->tables[table];
	uint32_t value = 0;
	if (row == 0 || row > rows->count)
		reader_fail(reader, -EBADMSG);
	else
		read_bytes(reader, metadata, row_address(rows, row) + rows->offsets[column], &value,
			   rows->offsets[column + 1] - rows->offsets[column]);
	return value;
}

static struct memory_span heap_from(struct reader *reader, struct memory_span heap, uint32_t index)
{
	if (index < heap.size)
		return (struct memory_span){ heap.address + index, heap.size - index };
	reader_fail(reader, -EBADMSG);
	return (struct memory_span){ 0 };
}

void metadata_string(struct reader *reader, const struct metadata *metadata, uint32_t index,
		     struct buffer *out)
{
	struct memory_span rest = heap_from(reader, metadata->strings, index);
	reader->cache = metadata->cache;
	reader_string(reader, rest.address, 1, MIN(rest.size, FUNCTION_TEXT_MAX), out);
	reader->cache = NULL;
}

struct memory_span metadata_find_blob(struct reader *reader, const struct metadata *metadata,
				      uint32_t index)
{
	struct memory_span rest = heap_from(reader, metadata->blobs, index);
	uint8_t prefix[4];
	struct cursor cursor = cursor_over(prefix, MIN(rest.size, sizeof(prefix)));
	read_bytes(reader, metadata, rest.address, prefix, cursor.left);
	size_t size = cursor_compressed(&cursor), prefix_size = cursor.at - prefix;
	if (cursor.failed || size > rest.size - prefix_size)
		reader_fail(reader, -EBADMSG);
	return reader->error ? (struct memory_span){ 0 }
			     : (struct memory_span){ rest.address + prefix_size, size };
}

void metadata_blob(struct reader *reader, const struct metadata *metadata, uint32_t index,
		   struct buffer *out)
{
	struct memory_span blob = metadata_find_blob(reader, metadata, index);
	size_t size = MIN(blob.size, METADATA_MAX_BLOB_BYTES);
	if (size == 0) {
		reader_fail(reader, -EBADMSG);
		return;
	}
	if (!buffer_reserve(out, size)) {
		reader_fail(reader, -ENOMEM);
		return;
	}
	read_bytes(reader, metadata, blob.address, out->bytes + out->size, size);
	out->size += size;
}

static uint32_t search_nesting(struct reader *reader, const struct metadata *metadata,
			       uint32_t type)
{
	uint32_t low = 0, high = metadata->tables[METADATA_NESTED_CLASS].count;
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		uint32_t inner = metadata_cell(reader, metadata, METADATA_NESTED_CLASS, middle + 1,
					       NESTING_COLUMN_INNER);
		if (inner == type)
			return middle + 1;
		if (inner < type)
			low = middle + 1;
		else
			high = middle;
	}
	return 0;
}

/* Reflection.Emit leaves its tables in the order that they were written. */
static uint32_t scan_nesting(struct reader *reader, const struct metadata *metadata, uint32_t type)
{
	const struct metadata_rows *rows = &metadata->tables[METADATA_NESTED_CLASS];
	for (uint32_t done = 0; done < rows->count && !reader->error;) {
		uint8_t bytes[NESTING_ROWS_PER_READ * 2 * sizeof(uint32_t)];
		uint32_t n = MIN(rows->count - done, NESTING_ROWS_PER_READ);
		read_bytes(reader, metadata, row_address(rows, done + 1), bytes, n * rows->size);
		for (uint32_t i = 0; i < n; i++) {
			uint32_t inner = 0;
			memcpy(&inner, bytes + i * rows->size, rows->offsets[NESTING_COLUMN_OUTER]);
			if (inner == type)
				return done + i + 1;
		}
		done += n;
	}
	return 0;
}

uint32_t metadata_enclosing_type(struct reader *reader, const struct metadata *metadata,
				 uint32_t type)
{
	uint32_t flags =
		metadata_cell(reader, metadata, METADATA_TYPE_DEF, type, TYPE_COLUMN_FLAGS);
	if ((flags & TYPE_VISIBILITY_MASK) < TYPE_FIRST_NESTED_VISIBILITY)
		return 0;
	uint32_t row = metadata->nesting_is_sorted ? search_nesting(reader, metadata, type)
						   : scan_nesting(reader, metadata, type);
	return metadata_cell(reader, metadata, METADATA_NESTED_CLASS, row, NESTING_COLUMN_OUTER);
}

bool metadata_string_is(struct reader *reader, const struct metadata *metadata, uint32_t index,
			const char *text)
{
	_cleanup_(buffer_deinit) struct buffer found = { 0 };
	metadata_string(reader, metadata, index, &found);
	return !strcmp(buffer_string(&found), text);
}

uint32_t metadata_method_owner(struct reader *reader, const struct metadata *metadata,
			       uint32_t method)
{
	if (metadata->tables[METADATA_METHOD_POINTER].count > 0)
		reader_fail(reader, -EPROTONOSUPPORT);
	return ARRAY_COUNT_LEADING(metadata->tables[METADATA_TYPE_DEF].count, i,
				   metadata_cell(reader, metadata, METADATA_TYPE_DEF, i + 1,
						 TYPE_COLUMN_FIRST_METHOD) <= method);
}

bool metadata_type_may_own(struct reader *reader, const struct metadata *metadata, uint32_t type,
			   uint32_t method)
{
	/* With this table, a type's methods are not consecutive rows. */
	if (metadata->tables[METADATA_METHOD_POINTER].count > 0)
		return true;
	if (method <
	    metadata_cell(reader, metadata, METADATA_TYPE_DEF, type, TYPE_COLUMN_FIRST_METHOD))
		return false;
	return type == metadata->tables[METADATA_TYPE_DEF].count ||
	       method < metadata_cell(reader, metadata, METADATA_TYPE_DEF, type + 1,
				      TYPE_COLUMN_FIRST_METHOD);
}
