#include "base/text.h"

#include <limits.h>
#include <locale.h>
#include <uchar.h>
#include <wchar.h>
#include <wctype.h>

#define REPLACEMENT 0xfffd
#define REPLACEMENT_UTF8 "\xef\xbf\xbd"
#define LAST_CODE_POINT 0x10ffff
#define SURROGATE_MASK 0xfc00
#define HIGH_SURROGATE 0xd800
#define LOW_SURROGATE 0xdc00

static locale_t utf8;

__attribute__((constructor)) static void load_utf8(void)
{
	utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

DEFINE_CLEANUP(locale_t, uselocale)

/* Decodes one character and returns how many bytes it took, at least one. */
static size_t decode(const char *text, size_t size, char32_t *character)
{
	*character = (unsigned char)*text;
	if (*character < 0x80)
		return 1;
	_cleanup_(uselocalep) locale_t previous = uselocale(utf8);
	size_t length = mbrtoc32(character, text, size, &(mbstate_t){ 0 });
	if (length <= size && *character <= LAST_CODE_POINT)
		return length;
	*character = REPLACEMENT;
	return 1;
}

void text_to_utf16(struct buffer *out, const char *text, size_t size)
{
	for (size_t i = 0; i < size;) {
		char32_t character;
		i += decode(text + i, size - i, &character);
		if (character > 0xffff) {
			buffer_u16(out, (uint16_t)(0xd7c0 + (character >> 10)));
			character = LOW_SURROGATE | (character & 0x3ff);
		}
		buffer_u16(out, (uint16_t)character);
	}
}

static char16_t unit_at(const void *units, size_t index)
{
	char16_t unit;
	memcpy(&unit, (const char *)units + index * sizeof(unit), sizeof(unit));
	return unit;
}

void text_from_utf16(struct buffer *out, const void *units, size_t n_units)
{
	_cleanup_(uselocalep) locale_t previous = uselocale(utf8);
	mbstate_t state = { 0 };
	for (size_t i = 0; i < n_units; i++) {
		char bytes[MB_LEN_MAX];
		char16_t unit = unit_at(units, i),
			 next = i + 1 < n_units ? unit_at(units, i + 1) : 0;
		/* The library would drop half a pair together with whatever follows it. */
		if ((unit & SURROGATE_MASK) == HIGH_SURROGATE &&
		    (next & SURROGATE_MASK) != LOW_SURROGATE)
			unit = REPLACEMENT;
		size_t length = c16rtomb(bytes, unit, &state);
		if (length <= sizeof(bytes)) {
			buffer_append(out, bytes, length);
		} else {
			buffer_puts(out, REPLACEMENT_UTF8);
			state = (mbstate_t){ 0 };
		}
	}
}

static bool steers_terminal(char32_t character)
{
	bool reorders = (character >= 0x202a && character <= 0x202e) ||
			(character >= 0x2066 && character <= 0x2069);
	return reorders || iswcntrl_l(character, utf8);
}

static void append_checked(struct buffer *out, const char *text, bool escape)
{
	for (size_t size = strlen(text); size > 0;) {
		char32_t character;
		size_t length = decode(text, size, &character);
		if (character == REPLACEMENT)
			buffer_puts(out, REPLACEMENT_UTF8);
		else if (escape && steers_terminal(character))
			buffer_printf(out, "\\u%04x", character);
		else
			buffer_append(out, text, length);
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
