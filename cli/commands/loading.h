/* Reads a file or a range of history into a sink, or into a profile for cli/analysis. */
#pragma once

#include "cli/commands/sink.h"

/*
 * Sets the sink up, and reads into it the part of the file that the arguments choose. "-" is
 * standard input. A file that is cut off or damaged gives what comes before that point.
 */
int loading_read_file(struct sink *sink, const struct arguments *arguments, const char *name,
		      struct problem *problem);

/* These give a profile as chart_new() needs it. -ENODATA if there are no samples. */
int loading_analyse_file(const struct arguments *arguments, const char *name, struct profile **out,
			 struct problem *problem);
int loading_analyse_history(const struct arguments *arguments,
			    const struct control_history *request, struct profile **out,
			    struct problem *problem);
/* A hash of the build of a range's process, or 0 if that is not known. */
int loading_find_build(const struct arguments *arguments, const struct control_history *request,
		       uint64_t *build, struct problem *problem);
/* The arguments without their outputs, for a sink that only reads. */
struct arguments loading_for_analysis(const struct arguments *given);
