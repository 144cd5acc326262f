/*
 * Splits the text of a configuration file into settings. It knows nothing of what they mean.
 *
 * A line is empty, a `[section]`, or `key = value`, where `:` may stand for `=`. Indentation means
 * nothing. A comment starts with `#` or `;` at the start of a word, outside quotes. Any line
 * ending is accepted, and so are a byte order mark and no-break spaces.
 */
#pragma once

#include "base/buffer.h"

#define CONFIG_LINE_MAX_BYTES 4096 /* without its indentation and its comment */

/* The owner sets `at` and `end` around the text, and zeroes the rest. */
struct syntax_reader {
	const char *at, *end;
	int line_number; /* of the line that was read last */
	char line[CONFIG_LINE_MAX_BYTES + 1];
	char section[CONFIG_LINE_MAX_BYTES + 1];
};

/* All are trimmed, and valid until the next call. Quotes are left in. */
struct syntax_item {
	const char *section; /* "" before the first */
	const char *key;     /* NULL for a section's heading */
	const char *value;   /* for a heading, whatever follows it on its line */
};

/* 1 with an item, 0 at the end of the text, or -EINVAL with the cause appended to `problem`. */
int syntax_next(struct syntax_reader *reader, struct syntax_item *item, struct buffer *problem);
