#include "base/text.h"

#include <uchar.h>
#include <wchar.h>

#define REPLACEMENT 0xfffd
#define LAST_CODE_POINT 0x10ffff
#define FIRST_ASTRAL 0x10000 /* the first code point that needs a surrogate pair */
#define HIGH_SURROGATE 0xd800
#define LOW_SURROGATE 0xdc00
#define SURROGATE_BITS 10
#define SURROGATE_PAYLOAD 0x3ff
#define CONTINUATION 0x80
#define CONTINUATION_BITS 6
#define CONTINUATION_PAYLOAD 0x3f

/* By the length of a UTF-8 sequence: the least code point that needs so many bytes. */
static const char32_t least_of_length[] = { 0, 0, 0x80, 0x800, FIRST_ASTRAL };

static bool is_surrogate(char32_t unit, char32_t half)
{
	return (unit & ~SURROGATE_PAYLOAD) == half;
}

static bool is_character(char32_t code)
{
	return code <= LAST_CODE_POINT && !is_surrogate(code, HIGH_SURROGATE) &&
	       !is_surrogate(code, LOW_SURROGATE);
}

/* Decodes one character and returns how many bytes it took, at least one. */
static inline size_t decode(const char *text, size_t size, char32_t *character)
{
	const uint8_t *bytes = (const uint8_t *)text;
	*character = bytes[0];
	if (bytes[0] < CONTINUATION)
		return 1;
	*character = REPLACEMENT;
	size_t length = __builtin_clz(~((unsigned)bytes[0] << 24)); /* its leading ones */
	if (length < 2 || length >= ARRAY_SIZE(least_of_length) || length > size)
		return 1;
	char32_t code = bytes[0] & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & ~CONTINUATION_PAYLOAD) != CONTINUATION)
			return 1;
		code = code << CONTINUATION_BITS | (bytes[i] & CONTINUATION_PAYLOAD);
	}
	if (code < least_of_length[length] || !is_character(code))
		return 1;
	*character = code;
	return length;
}

static void encode(struct buffer *out, char32_t character)
{
	size_t length = ARRAY_SIZE(least_of_length) - 1;
	while (character < least_of_length[length])
		length--;
	unsigned shift = (length - 1) * CONTINUATION_BITS;
	buffer_u8(out, (length == 1 ? 0 : 0xff00 >> length) | character >> shift);
	while (shift > 0) {
		shift -= CONTINUATION_BITS;
		buffer_u8(out, CONTINUATION | (character >> shift & CONTINUATION_PAYLOAD));
	}
}

static uint8_t *put_unit(uint8_t *at, char16_t unit)
{
	return mempcpy(at, &unit, sizeof(unit));
}

void text_to_utf16(struct buffer *out, const char *text, size_t size)
{
	/* No character has more units than bytes. */
	if (size == 0 || !buffer_reserve(out, size * sizeof(char16_t)))
		return;
	uint8_t *end = out->bytes + out->size;
	for (size_t i = 0; i < size;) {
		char32_t character;
		i += decode(text + i, size - i, &character);
		if (character >= FIRST_ASTRAL) {
			end = put_unit(end, HIGH_SURROGATE |
						    (character - FIRST_ASTRAL) >> SURROGATE_BITS);
			character = LOW_SURROGATE | (character & SURROGATE_PAYLOAD);
		}
		end = put_unit(end, (char16_t)character);
	}
	out->size = end - out->bytes;
}

static char16_t unit_at(const void *units, size_t index)
{
	char16_t unit;
	memcpy(&unit, (const char *)units + index * sizeof(unit), sizeof(unit));
	return unit;
}

void text_from_utf16(struct buffer *out, const void *units, size_t n_units)
{
	for (size_t i = 0; i < n_units; i++) {
		char32_t code = unit_at(units, i);
		if (is_surrogate(code, HIGH_SURROGATE) && i + 1 < n_units &&
		    is_surrogate(unit_at(units, i + 1), LOW_SURROGATE))
			code = FIRST_ASTRAL + ((code & SURROGATE_PAYLOAD) << SURROGATE_BITS) +
			       (unit_at(units, ++i) & SURROGATE_PAYLOAD);
		encode(out, is_character(code) ? code : REPLACEMENT);
	}
}

/* Control characters, line separators, and the marks that change the direction of writing. */
static bool steers_terminal(char32_t character)
{
	return character < 0x20 || (character >= 0x7f && character <= 0x9f) ||
	       (character >= 0x2028 && character <= 0x202e) ||
	       (character >= 0x2066 && character <= 0x2069);
}

static void append_checked(struct buffer *out, const char *text, bool escape)
{
	for (size_t size = strlen(text); size > 0;) {
		char32_t character;
		size_t length = decode(text, size, &character);
		if (escape && steers_terminal(character))
			buffer_printf(out, "\\u%04x", character);
		else
			encode(out, character);
		text += length;
		size -= length;
	}
}

void text_append_valid(struct buffer *out, const char *text)
{
	append_checked(out, text, false);
}

void text_append_printable(struct buffer *out, const char *text)
{
	append_checked(out, text, true);
}

size_t text_fit_columns(const char *text, size_t max_columns, size_t *n_columns)
{
	size_t at = 0, size = strlen(text);
	for (*n_columns = 0; at < size;) {
		char32_t character;
		size_t length = decode(text + at, size - at, &character);
		/* A locale that does not know the character gives -1, and one column is a fair
		 * guess. */
		size_t width = abs(wcwidth((wchar_t)character));
		if (width > max_columns - *n_columns)
			break;
		*n_columns += width;
		at += length;
	}
	return at;
}
