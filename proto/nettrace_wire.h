/* Constants of the nettrace format, for the reader's and the writer's own files. */
#pragma once

#include "base/cursor.h"
#include "base/text.h"

#define WIRE_MAGIC "Nettrace\x14\0\0\0!FastSerialization.1"
#define WIRE_MAGIC_SIZE (sizeof(WIRE_MAGIC) - 1)
#define WIRE_TRACE_VERSION 4
#define WIRE_BLOCK_VERSION 2
#define WIRE_BLOCK_HEADER_SIZE 20
#define WIRE_BLOCK_COMPRESSED 1
#define WIRE_UNSORTED_BIT UINT32_C(0x80000000) /* in the metadata id of a plain record */
#define WIRE_ALIGNMENT 4
#define WIRE_TYPE_STRING 18

enum wire_tag {
	WIRE_NULL = 1,
	WIRE_BEGIN = 5,
	WIRE_END = 6,
};

/* Which fields a compressed record carries; the others repeat the previous record's. */
enum wire_field {
	WIRE_METADATA_ID = 0x01,
	WIRE_SEQUENCE = 0x02,
	WIRE_THREAD = 0x04,
	WIRE_STACK_ID = 0x08,
	WIRE_ACTIVITY_ID = 0x10, /* in version 6, the id of a list of labels */
	WIRE_RELATED_ACTIVITY_ID = 0x20,
	WIRE_SORTED = 0x40,
	WIRE_PAYLOAD_SIZE = 0x80,
};

/* Appends at most `limit` bytes of `text` as terminated UTF-16. */
static inline void wire_write_text(struct buffer *out, const char *text, size_t limit)
{
	text_to_utf16(out, text, MIN(strlen(text), limit));
	buffer_u16(out, 0);
}

/* Appends terminated UTF-16 as terminated UTF-8, and returns its offset in `out`. */
static inline size_t wire_read_text(struct cursor *in, struct buffer *out)
{
	const uint8_t *units = in->at;
	size_t offset = out->size, n_units = 0;
	while (cursor_u16(in) != 0)
		n_units++;
	text_from_utf16(out, units, n_units);
	buffer_u8(out, 0);
	return offset;
}
