#include "tests/unit/support/pdb_fixture.h"

#include <endian.h>
#include <zlib.h>

#define ID_AT 0x50
#define TABLES_AT 0x70
#define BLOBS_AT 0xb0
#define POINTS_INDEX 25

static void add_stream(struct buffer *out, uint32_t offset, uint32_t size, const char *name)
{
	buffer_u32(out, offset);
	buffer_u32(out, size);
	buffer_puts(out, name);
	do
		buffer_u8(out, 0);
	while (out->size % 4 != 0);
}

static void pad(struct buffer *out, size_t size)
{
	while (out->size < size)
		buffer_u8(out, 0);
}

void pdb_fixture_write(struct buffer *out, const uint8_t *points, size_t size)
{
	/* The parts of paths are at 1, 5 and 10, and the paths at 15 and 20. */
	static const char blobs[] = "\0\3src\4a.cs\4b.cs\4/\0\1\5\4/\0\1\12";
	static const uint16_t rows[] = { 15, 0, 0, 0, 20, 0, 0, 0, 0, POINTS_INDEX };

	buffer_puts(out, "BSJB");
	pad(out, 18);
	buffer_u16(out, 3);
	add_stream(out, ID_AT, TABLES_AT - ID_AT, "#Pdb");
	add_stream(out, TABLES_AT, BLOBS_AT - TABLES_AT, "#~");
	add_stream(out, BLOBS_AT, POINTS_INDEX + 5 + size, "#Blob");
	pad(out, ID_AT);
	for (uint8_t i = 0; i < 20; i++)
		buffer_u8(out, i);
	pad(out, TABLES_AT + 8);
	buffer_u64(out, UINT64_C(3) << 0x30);
	buffer_u64(out, 0);
	buffer_u32(out, 2);
	buffer_u32(out, 1);
	buffer_append(out, rows, sizeof(rows));
	pad(out, BLOBS_AT);
	buffer_append(out, blobs, POINTS_INDEX);
	buffer_u32(out, htobe32(0xc0000000 | (size + 1)));
	buffer_u8(out, 0); /* no local variables */
	buffer_append(out, points, size);
}

void pdb_fixture_compress(struct buffer *out, const struct buffer *pdb)
{
	uint8_t bytes[4096];
	uLongf size = sizeof(bytes);
	if (compress(bytes, &size, pdb->bytes, pdb->size) != Z_OK)
		abort();
	buffer_puts(out, "MPDB");
	buffer_u32(out, pdb->size);
	buffer_append(out, bytes + 2, size - 6); /* without zlib's header and checksum */
}
