#include "base/buffer.h"

#include "base/array.h"

#include <stdarg.h>

void buffer_deinit(struct buffer *buffer)
{
	free(buffer->bytes);
	*buffer = (struct buffer){ 0 };
}

bool buffer_reserve(struct buffer *buffer, size_t extra)
{
	size_t wanted;
	if (__builtin_add_overflow(buffer->size, extra, &wanted) ||
	    ARRAY_RESERVE(buffer->bytes, buffer->capacity, wanted) < 0)
		buffer->failed = true;
	return !buffer->failed;
}

void buffer_drop_front(struct buffer *buffer, size_t size)
{
	buffer->size -= MIN(size, buffer->size);
	if (buffer->size > 0)
		memmove(buffer->bytes, buffer->bytes + size, buffer->size);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	char *text;
	va_list arguments;
	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (length < 0) {
		buffer->failed = true;
		return;
	}
	buffer_append(buffer, text, (size_t)length);
	free(text);
}

const char *buffer_string(struct buffer *buffer)
{
	if (!buffer_reserve(buffer, 1))
		return "";
	buffer->bytes[buffer->size] = 0;
	return (const char *)buffer->bytes;
}

int buffer_read_fd(struct buffer *buffer, int fd, size_t limit)
{
	for (size_t total = 0; total <= limit;) {
		if (!buffer_reserve(buffer, 4096))
			return -ENOMEM;
		ssize_t n = TEMP_FAILURE_RETRY(
			read(fd, buffer->bytes + buffer->size, buffer->capacity - buffer->size));
		if (n <= 0)
			return n < 0 ? -errno : 0;
		buffer->size += (size_t)n;
		total += (size_t)n;
	}
	return -EFBIG;
}

int buffer_read_at(struct buffer *buffer, int fd, off_t offset, size_t size)
{
	if (!buffer_reserve(buffer, size))
		return -ENOMEM;
	for (ssize_t n = 1; size > 0 && n > 0; size -= n, offset += n, buffer->size += n) {
		n = pread(fd, buffer->bytes + buffer->size, size, offset);
		if (n < 0)
			return -errno;
	}
	return 0;
}

int buffer_write_at(const struct buffer *buffer, int fd, off_t offset)
{
	if (buffer->failed)
		return -ENOMEM;
	for (size_t done = 0; done < buffer->size;) {
		ssize_t n =
			pwrite(fd, buffer->bytes + done, buffer->size - done, offset + (off_t)done);
		if (n < 0)
			return -errno;
		done += (size_t)n;
	}
	return 0;
}
