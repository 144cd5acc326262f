/* The -o of `why` and `diff`, which write only a page. */
#pragma once

#include "cli/commands/arguments.h"
#include "cli/io/output.h"

/* Opens it before the long work. Without -o, the output stays closed, with `fd` at -1. */
int page_file_open(struct output *output, const struct arguments *arguments,
		   struct problem *problem);
/* `rendered` is what the page's renderer returned. */
int page_file_write(struct output *output, int rendered, const struct buffer *page,
		    struct problem *problem);
