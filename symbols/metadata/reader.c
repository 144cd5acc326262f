#include "symbols/metadata/reader.h"

/* Aligned, so that a read never runs past the string into a page that is not mapped. */
#define STRING_STEP 128

void reader_bytes(struct reader *reader, uint64_t address, void *out, size_t size)
{
	if (++reader->n_reads > READER_MAX_READS)
		reader_fail(reader, -E2BIG);
	if (!reader->error && reader->cache)
		reader->error = block_cache_read(reader->cache, reader->memory, address, out, size);
	else if (!reader->error)
		reader->error = memory_read(reader->memory, address, out, size);
	if (reader->error)
		memset(out, 0, size);
}

void reader_string(struct reader *reader, uint64_t address, size_t unit_size, size_t max_bytes,
		   struct buffer *out)
{
	while (max_bytes >= unit_size) {
		uint8_t bytes[STRING_STEP];
		size_t size = MIN(STRING_STEP - address % STRING_STEP, max_bytes), length = 0;
		/* The runtime's empty string is an array of bytes, and may lie at an odd address.
		 */
		size = MAX(size - size % unit_size, unit_size);
		reader_bytes(reader, address, bytes, size);
		while (length + unit_size <= size &&
		       (bytes[length] | bytes[length + unit_size - 1]))
			length += unit_size;
		buffer_append(out, bytes, length);
		if (length < size)
			return;
		address += size;
		max_bytes -= size;
	}
}

int memory_read_file(void *fd, uint64_t offset, void *out, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = pread(*(int *)fd, (char *)out + done, size - done, offset + done);
		if (n <= 0)
			return n < 0 ? -errno : -EBADMSG;
		done += n;
	}
	return 0;
}

void reader_append(struct reader *reader, uint64_t address, size_t size, struct buffer *out)
{
	if (size == 0 || reader->error)
		return;
	if (!buffer_reserve(out, size)) {
		reader_fail(reader, -ENOMEM);
		return;
	}
	reader_bytes(reader, address, out->bytes + out->size, size);
	out->size += size;
}
