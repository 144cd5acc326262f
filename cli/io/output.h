/*
 * A file that appears whole or not at all: it is written under a hidden name beside its own, and
 * renamed at the end. Standard output, pipes and devices are written directly.
 */
#pragma once

#include "cli/io/problem.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

enum output_format {
	OUTPUT_NETTRACE,
	OUTPUT_FLAME,
	OUTPUT_PPROF,
	OUTPUT_FOLDED,
};

struct output {
	enum output_format format;
	int fd;
	bool is_standard;
	bool spares_others; /* if its name is taken by the end, it gets a number */
	uint64_t size;
	char name[PATH_MAX];	  /* as the user knows it */
	char path[PATH_MAX];	  /* with links followed */
	char temporary[PATH_MAX]; /* empty when writing directly */
};

/* The format that --format calls so, or -EINVAL. */
int output_format_named(const char *name);
/* The extension picks the format, or else `fallback` unless negative. "-" is standard output. */
int output_open(struct output *output, const char *name, int fallback, struct problem *problem);
/* Removes what was not committed. */
void output_deinit(struct output *output);
int output_write(struct output *output, const void *bytes, size_t size, struct problem *problem);
/* Takes back all past `size`; false where that cannot be done. */
bool output_truncate(struct output *output, uint64_t size);
/* Aims at NAME.partial.EXTENSION, numbered if need be: the remains of a run replace nothing. */
void output_mark_partial(struct output *output);
int output_commit(struct output *output, struct problem *problem);
