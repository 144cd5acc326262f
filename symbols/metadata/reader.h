/*
 * Reads fields of the target's structures. A failed read yields zero and keeps its error for good,
 * so a caller follows a whole chain of pointers and must then check `error` once. Reads are
 * counted against a limit, which ends any search that garbage or a cycle would prolong.
 */
#pragma once

#include "base/buffer.h"
#include "symbols/metadata/block_cache.h"

#define READER_MAX_READS 16384 /* for one name */

/* A reader lasts for one attempt at one name. */
struct reader {
	const struct target_memory *memory;
	struct block_cache *cache; /* set while the bytes being read can never change */
	unsigned n_reads;
	int error;
};

/* Keeps the first error, and returns it. */
static inline int reader_fail(struct reader *reader, int error)
{
	if (!reader->error)
		reader->error = error;
	return reader->error;
}

void reader_bytes(struct reader *reader, uint64_t address, void *out, size_t size);

/* An unsigned number of 1 to 8 bytes. */
static inline uint64_t reader_number(struct reader *reader, uint64_t address, size_t size)
{
	uint64_t value = 0;
	reader_bytes(reader, address, &value, size);
	return value;
}

#define reader_u8(reader, address) ((uint8_t)reader_number(reader, address, 1))
#define reader_u16(reader, address) ((uint16_t)reader_number(reader, address, 2))
#define reader_u32(reader, address) ((uint32_t)reader_number(reader, address, 4))
#define reader_u64(reader, address) reader_number(reader, address, 8)

/*
 * Appends the units, of 1 or 2 bytes, of a string that ends at a zero unit or after `max_bytes`.
 */
void reader_string(struct reader *reader, uint64_t address, size_t unit_size, size_t max_bytes,
		   struct buffer *out);
/* Appends `size` bytes, which the caller has bounded. */
void reader_append(struct reader *reader, uint64_t address, size_t size, struct buffer *out);

/* Lets a reader read a file, whose addresses are its offsets. */
#define MEMORY_OF_FILE(fd_pointer) ((struct target_memory){ memory_read_file, (fd_pointer) })
int memory_read_file(void *fd, uint64_t offset, void *out, size_t size);
