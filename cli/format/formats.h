/*
 * The table of output formats. `-o`, `--format`, `--help` and `serve` all read it.
 *
 * To add a format, write its renderer in a file of this folder, declare that in render.h, and give
 * it a row in formats.c.
 */
#pragma once

#include "base/buffer.h"
#include "cli/profile/view.h"

struct format {
	const char *name;      /* for --format */
	const char *extension; /* with its dot */
	const char *media_type;
	const char *description;
	/* Renders a profile. NULL for nettrace, which is the stream itself and is copied. */
	int (*render)(struct buffer *out, const struct profile *profile, enum mode mode);
	struct view view; /* its default spelling, and what it keeps without being asked */
	bool suits_terminal;
	bool needs_timeline;
	bool shows_waits; /* without --mode, it has wall time if the trace has waits */
};

/* The first is the default. The list ends with a row that has no name. */
extern const struct format formats[];

/* Both ignore letter case, and return NULL if there is no such format. */
const struct format *format_named(const char *name);
const struct format *format_of_file(const char *path);

/* The view to make the format's profile with, given the user's. */
struct view format_view(const struct format *format, struct view asked);

/* For messages: "nettrace, html, pprof or folded", and ".nettrace, .html, .pb.gz or .folded". */
const char *format_list_names(struct buffer *out);
const char *format_list_extensions(struct buffer *out);
