/* What --since, --until, -p and -n mean, for history and for a file. */
#pragma once

#include "cli/commands/arguments.h"
#include "cli/profile/loader.h"

#define RANGE_SINCE_START "start"

bool range_is_from_start(const struct arguments *arguments);
/* `default_since` is a time as the user would write it. `*until_unix_ns` is 0 for now. */
int range_of_history(const struct arguments *arguments, const char *default_since,
		     uint64_t *since_unix_ns, uint64_t *until_unix_ns, struct problem *problem);
/*
 * Sets the range and the processes in `options`. `whole` has read all of the file, whose end counts
 * as the present. -ENODATA if the file has nothing of the range.
 */
int range_of_file(const struct arguments *arguments, const char *name, const struct loader *whole,
		  struct loader_options *options, struct buffer *names, struct problem *problem);
