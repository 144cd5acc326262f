/* Takes one nettrace stream and delivers it to every -o of the command line. */
#pragma once

#include "cli/commands/arguments.h"
#include "cli/io/output.h"
#include "cli/profile/loader.h"

/* Empty when zeroed. */
struct sink {
	const struct arguments *arguments;
	struct loader *loader;
	struct output *outputs;
	size_t n_outputs;
	uint64_t n_bytes;
	bool takes_stdout;
};

/*
 * Opens the files now, so that no recording is made in vain. Without any -o, a `default_stem`
 * makes STEM-DATE-TIME.nettrace; without that too, there is only the loader.
 */
int sink_init(struct sink *sink, const struct arguments *arguments, const char *default_stem,
	      struct problem *problem);
void sink_deinit(struct sink *sink);
bool sink_has_format(const struct sink *sink, enum output_format format);
int sink_feed(struct sink *sink, const void *bytes, size_t size, struct problem *problem);
/* Reads what the stream has; 1 if there may be more, 0 after its proper end. */
int sink_pull(struct sink *sink, struct client_stream *stream, struct problem *problem);
/* Reads a stream that is on its way to its end. A further interrupt gives up on it. */
int sink_drain(struct sink *sink, struct client_stream *stream, struct problem *problem);
/* With a warning for each way in which the runtime's own traces mislead. */
int sink_make_profile(struct sink *sink, struct profile **out, struct problem *problem);
/* Completes the files and says where they are. A stream that was cut gets a proper end. */
int sink_finish(struct sink *sink, struct problem *problem);
/* After a failure: keeps any samples under NAME.partial.EXTENSION. */
void sink_salvage(struct sink *sink);

/* Passes on what the daemon said is missing from a trace. */
void sink_warn_of_gaps(const struct loader *loader);
