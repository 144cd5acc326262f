/*
 * Text is UTF-8 inside the programs, and bytes that are not valid become U+FFFD on the way out.
 * The conversions need no locale, because small container images have none.
 */
#pragma once

#include "base/buffer.h"

/* Appends UTF-8 as UTF-16LE, without a terminator. */
void text_to_utf16(struct buffer *out, const char *text, size_t size);
/* Appends `n_units` of UTF-16LE as UTF-8. */
void text_from_utf16(struct buffer *out, const void *units, size_t n_units);
/* Appends valid UTF-8, as JSON and protobuf demand. */
void text_append_valid(struct buffer *out, const char *text);
/* Appends valid UTF-8 with control characters escaped, for logs and terminals. */
void text_append_printable(struct buffer *out, const char *text);
/* How many bytes of `text` fit in `max_columns` of a terminal. They take `*n_columns`. */
size_t text_fit_columns(const char *text, size_t max_columns, size_t *n_columns);
