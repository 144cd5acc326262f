/*
 * Takes one nettrace stream and delivers it to every -o of the command line. A .nettrace gets the
 * bytes as they come. For the other formats the sink builds a profile for each at the end.
 *
 * Invariants:
 * - An earlier file is replaced only by a whole result. Anything less gets a name of its own.
 * - One output's failure does not cost the others.
 */
#pragma once

#include "cli/commands/arguments.h"
#include "cli/format/formats.h"
#include "cli/io/output.h"
#include "cli/profile/loader.h"

struct sink_output {
	const struct format *format;
	struct output file;
};

/* Empty when zeroed. */
struct sink {
	const struct arguments *arguments;
	struct loader *loader;
	struct view view; /* the user's; it owns its symbols */
	bool has_warned;  /* of what the first profile showed */
	bool has_told_estimate;
	const char *loss_advice; /* what this command's user can do about lost events; or NULL */
	struct loader_options options; /* sink_init() adds what the arguments and outputs need */
	struct buffer names;	       /* of `options.processes` */
	bool is_survey;		       /* it only finds out what a trace holds */
	bool is_of_history; /* so it can show its progress towards the next field, 0 for now */
	uint64_t until_unix_ns;
	struct sink_output *outputs;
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
/* Whether any output is a copy of the stream, and so can hold more than samples. */
bool sink_keeps_stream(const struct sink *sink);
/* Whether every output is a page, which a long range's digests are good enough for. */
bool sink_makes_only_pages(const struct sink *sink);
int sink_feed(struct sink *sink, const void *bytes, size_t size, struct problem *problem);
/* Reads what the stream has; 1 if there may be more, 0 after its proper end. */
int sink_pull(struct sink *sink, struct client_stream *stream, struct problem *problem);
/* Reads a stream that will end by itself, to that end. A further interrupt gives up on it. */
int sink_drain(struct sink *sink, struct client_stream *stream, struct problem *problem);
/* Makes a profile, and warns once of what it lacks and of each way in which it may mislead. */
int sink_make_profile(struct sink *sink, const struct view *view, struct profile **out,
		      struct problem *problem);
/* Completes the files and says where they are. A stream that was cut gets a proper end. */
int sink_finish(struct sink *sink, struct problem *problem);
/* After a failure: keeps any samples under NAME.partial.EXTENSION. */
void sink_salvage(struct sink *sink);

/* Passes on what the daemon said is missing from a trace. */
void sink_warn_of_gaps(const struct sink *sink);
/* Says which symbols were not used, and why the profile lacks what the view asks for. */
void sink_warn_of_view(const struct view *view, const struct profile *profile);
/* Says why the trace cannot have what the mode shows, if that is so. */
void sink_warn_of_mode(const struct profile *profile, enum mode mode);
