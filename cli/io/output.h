/*
 * A file that appears whole or not at all: it is written under a hidden name beside its own, and
 * renamed at the end. Standard output, pipes and devices are written directly.
 */
#pragma once

#include "cli/io/problem.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

struct output {
	const char *extension; /* a suffix such as ".partial" goes before it */
	int fd;
	bool is_standard;
	bool spares_others; /* if its name is taken by the end, it gets a number */
	int error;	    /* of a write that failed; nothing more is written after it */
	uint64_t size;
	char name[PATH_MAX];	  /* as the user knows it */
	char path[PATH_MAX];	  /* with links followed */
	char temporary[PATH_MAX]; /* empty when writing directly */
};

/* "-" is standard output. `extension` is borrowed. */
int output_open(struct output *output, const char *name, const char *extension,
		struct problem *problem);
/* Removes what was not committed. */
void output_deinit(struct output *output);
/* -EINTR if the user interrupts a write that its reader is not taking. */
int output_write(struct output *output, const void *bytes, size_t size, struct problem *problem);
/* Takes back all past `size`; false where that cannot be done. */
bool output_truncate(struct output *output, uint64_t size);
/* Changes the name to NAME.partial.EXTENSION, numbered if taken, so that it replaces no file. */
void output_mark_partial(struct output *output);
int output_commit(struct output *output, struct problem *problem);
