/*
 * Growable bytes, empty when zeroed. A failed allocation sets `failed` and drops every later
 * write, so a writer appends a whole message and must then check that flag once.
 */
#pragma once

#include "base/cleanup.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct buffer {
	uint8_t *bytes;
	size_t size;
	size_t capacity;
	bool failed;
};

void buffer_deinit(struct buffer *buffer);
/* Makes room for `extra` more bytes. */
bool buffer_reserve(struct buffer *buffer, size_t extra);
void buffer_drop_front(struct buffer *buffer, size_t size);
void buffer_printf(struct buffer *buffer, const char *format, ...) _printf_(2, 3);
/* The contents as a C string, valid until the next write; "" after a failure. */
const char *buffer_string(struct buffer *buffer);
/* Appends all that is left of `fd`; -EFBIG if that is more than `limit` bytes. */
int buffer_read_fd(struct buffer *buffer, int fd, size_t limit);
/* Appends `size` bytes of a file, or as many as it has from `offset` on. */
int buffer_read_at(struct buffer *buffer, int fd, off_t offset, size_t size);
int buffer_write_at(const struct buffer *buffer, int fd, off_t offset);

static inline void buffer_clear(struct buffer *buffer)
{
	buffer->size = 0;
	buffer->failed = false;
}

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
	if (size == 0 || buffer->failed)
		return;
	if (size > buffer->capacity - buffer->size && !buffer_reserve(buffer, size))
		return;
	memcpy(buffer->bytes + buffer->size, bytes, size);
	buffer->size += size;
}

static inline void buffer_puts(struct buffer *buffer, const char *text)
{
	buffer_append(buffer, text, strlen(text));
}

#define DEFINE_BUFFER_WRITE(bits)                                                                  \
	static inline void buffer_u##bits(struct buffer *buffer, uint##bits##_t value)             \
	{                                                                                          \
		buffer_append(buffer, &value, sizeof(value));                                      \
	}
DEFINE_BUFFER_WRITE(8)
DEFINE_BUFFER_WRITE(16)
DEFINE_BUFFER_WRITE(32)
DEFINE_BUFFER_WRITE(64)

/* Unsigned LEB128. */
static inline void buffer_varint(struct buffer *buffer, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		buffer_u8(buffer, (uint8_t)(value | 0x80));
	buffer_u8(buffer, (uint8_t)value);
}
