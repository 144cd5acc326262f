#include "cli/format/formats.h"

#include "cli/format/render.h"

#define BINARY "application/octet-stream"

/* clang-format off */
const struct format formats[] = {
	{ .name = "nettrace", .extension = ".nettrace", .media_type = BINARY,
	  .description = "everything, for dotnet-trace and 'nettracectl report'" },
	{ .name = "html", .extension = ".html", .media_type = "text/html; charset=utf-8",
	  .description = "a flame graph of every mode, in one file",
	  .render = format_flame, .needs_timeline = true,
	  .view = { .spelling = SPELLING_SOURCE, .keeps_lines = true } },
	{ .name = "pprof", .extension = ".pb.gz", .media_type = BINARY,
	  .description = "CPU time, or what --mode names",
	  .render = format_pprof,
	  .view = { .keeps_lines = true, .keeps_inlined = true } },
	{ .name = "folded", .extension = ".folded", .media_type = "text/plain; charset=utf-8",
	  .description = "one stack a line, in microseconds; no waits with --mode cpu",
	  .render = format_folded, .suits_terminal = true, .shows_waits = true },
	{ 0 },
};
/* clang-format on */

const struct format *format_named(const char *name)
{
	for (const struct format *format = formats; format->name; format++)
		if (!strcasecmp(name, format->name))
			return format;
	return NULL;
}

const struct format *format_of_file(const char *path)
{
	size_t length = strlen(path);
	for (const struct format *format = formats; format->name; format++)
		if (length >= strlen(format->extension) &&
		    !strcasecmp(path + length - strlen(format->extension), format->extension))
			return format;
	return NULL;
}

struct view format_view(const struct format *format, struct view asked)
{
	asked.spelling = asked.spelling ?: format->view.spelling;
	asked.keeps_lines = format->view.keeps_lines;
	asked.keeps_inlined = format->view.keeps_inlined;
	return asked;
}

static const char *list(struct buffer *out, bool extensions)
{
	for (const struct format *format = formats; format->name; format++) {
		if (format > formats)
			buffer_puts(out, format[1].name ? ", " : " or ");
		buffer_puts(out, extensions ? format->extension : format->name);
	}
	return buffer_string(out);
}

const char *format_list_names(struct buffer *out)
{
	return list(out, false);
}

const char *format_list_extensions(struct buffer *out)
{
	return list(out, true);
}
