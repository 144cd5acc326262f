#include "daemon/config/syntax.h"

#include <ctype.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

#define refuse(problem, ...) (buffer_printf(problem, __VA_ARGS__), -EINVAL)

static bool skip(struct syntax_reader *reader, const char *prefix)
{
	size_t length = strlen(prefix);
	bool found = (size_t)(reader->end - reader->at) >= length &&
		     memcmp(reader->at, prefix, length) == 0;
	reader->at += found ? length : 0;
	return found;
}

static bool skip_line_end(struct syntax_reader *reader)
{
	return reader->at == reader->end || skip(reader, "\r\n") || skip(reader, "\n") ||
	       skip(reader, "\r");
}

/* Copies the next line into `reader->line`, without its indentation and its comment. */
static int read_line(struct syntax_reader *reader, struct buffer *problem)
{
	char *line = reader->line, quote = 0;
	size_t length = 0;
	bool in_comment = false;
	reader->line_number++;
	/* Files that were joined together have one at the start of each part. */
	skip(reader, BYTE_ORDER_MARK);
	while (!skip_line_end(reader)) {
		char letter = skip(reader, NO_BREAK_SPACE) ? ' ' : *reader->at++;
		bool starts_word = length == 0 || isblank((unsigned char)line[length - 1]);
		if (letter == 0)
			return refuse(problem,
				      "this is not plain text; save the file as UTF-8, not UTF-16");
		in_comment |= !quote && starts_word && (letter == '#' || letter == ';');
		if (in_comment || (length == 0 && isspace((unsigned char)letter)))
			continue;
		/* An apostrophe within a word opens no quotation. */
		if (letter == quote)
			quote = 0;
		else if (!quote && strchr("\"'", letter) &&
			 (starts_word || strchr("=,", line[length - 1])))
			quote = letter;
		if (length == CONFIG_LINE_MAX_BYTES)
			return refuse(problem,
				      "the line is longer than %d bytes; repeat the setting to "
				      "spread a list over several",
				      CONFIG_LINE_MAX_BYTES);
		line[length++] = letter;
	}
	line[length] = 0;
	return 0;
}

static char *trim(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	for (size_t length = strlen(text); length > 0 && isspace((unsigned char)text[length - 1]);)
		text[--length] = 0;
	return text;
}

int syntax_next(struct syntax_reader *reader, struct syntax_item *item, struct buffer *problem)
{
	char *line = reader->line;
	for (*line = 0; !*line;) {
		if (reader->at == reader->end)
			return 0;
		if (read_line(reader, problem) < 0)
			return -EINVAL;
	}
	bool is_heading = *line == '[';
	char *divider = strpbrk(line, is_heading ? "]" : "=:");
	if (!divider)
		return refuse(problem, "cannot read this line; write `setting = value` or "
				       "`[profile NAME]`, or start it with #");
	*divider = 0;
	if (is_heading)
		snprintf(reader->section, sizeof(reader->section), "%s", trim(line + 1));
	*item = (struct syntax_item){ .section = reader->section,
				      .key = is_heading ? NULL : trim(line),
				      .value = trim(divider + 1) };
	return 1;
}
