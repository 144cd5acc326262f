#include "cli/commands/loading.h"

#include "base/log.h"
#include "cli/io/terminal.h"

#include <fcntl.h>

int loading_open_file(const char *name, struct problem *problem)
{
	int fd =
		strcmp(name, "-") ? open(name, O_RDONLY | O_CLOEXEC | O_NOCTTY) : dup(STDIN_FILENO);
	return fd < 0 ? problem_fail(problem, -EIO, "cannot read %s: %m", name) : fd;
}

int loading_read_file(struct sink *sink, int fd, const char *name, struct problem *problem)
{
	const struct loader_summary *summary = loader_summary(sink->loader);
	struct problem cause = { "it is cut off" };
	uint8_t bytes[CLIENT_READ_BYTES];
	int r = 0;
	for (ssize_t n = 1; n != 0 && r == 0;) {
		n = read(fd, bytes, sizeof(bytes));
		if (terminal_n_interrupts())
			return problem_fail(problem, -EINTR, "interrupted");
		if (n < 0)
			return problem_fail(problem, -EIO, "cannot read %s: %m", name);
		r = sink_feed(sink, bytes, n, &cause);
	}
	if (*summary->cut_short)
		log_warning("%s was cut short when it was made: %s", name, summary->cut_short);
	if (r == 0 && summary->ended)
		return 0;
	if (r < 0 && r != -EBADMSG && r != -EPROTONOSUPPORT && r != -EFBIG)
		return problem_fail(problem, r, "%s", cause.text);
	if (summary->n_samples == 0 && summary->n_other_events == 0)
		return problem_fail(problem, -EBADMSG, "cannot read %s as nettrace: %s", name,
				    sink->n_bytes ? cause.text : "it is empty");
	log_warning("%s is incomplete (%s); using its first %ju bytes", name, cause.text,
		    (uintmax_t)summary->whole_bytes);
	return 0;
}

/* A profile's timeline does not know threads, so the stacks themselves must carry the endpoints. */
static struct arguments for_analysis(const struct arguments *given)
{
	struct arguments arguments = *given;
	arguments.slice.by_endpoint = true;
	arguments.view.lines = true;
	arguments.view.spelling = arguments.view.spelling ?: SPELLING_SOURCE;
	return arguments;
}

static int make_profile(struct sink *sink, const char *source, struct profile **out,
			struct problem *problem)
{
	if (loader_summary(sink->loader)->n_samples == 0)
		return problem_fail(problem, -ENODATA, "%s has no samples", source);
	_cleanup_(profile_freep) struct profile *profile = NULL;
	int r = loader_make_profile(sink->loader, &sink->view, &profile, problem)
			?: slice_check(&sink->arguments->slice, profile, problem);
	if (r < 0)
		return r;
	sink_warn_of_gaps(sink);
	sink_warn_of_view(&sink->view, profile);
	*out = TAKE_PTR(profile);
	return 0;
}

int loading_analyse_file(const struct arguments *arguments, const char *name, struct profile **out,
			 struct problem *problem)
{
	const struct arguments analysis = for_analysis(arguments);
	_cleanup_(sink_deinit) struct sink sink = { .needs_timeline = true };
	_cleanup_close_ int fd = loading_open_file(name, problem);
	return fd < 0 ? fd
		      : sink_init(&sink, &analysis, NULL, problem)
				?: loading_read_file(&sink, fd, name, problem)
				?: make_profile(&sink, name, out, problem);
}

static int read_history(struct sink *sink, const struct arguments *arguments,
			const struct control_history *request, struct problem *problem)
{
	_cleanup_(client_stream_deinit) struct client_stream stream = CLIENT_STREAM_INIT;
	int r = sink_init(sink, arguments, NULL, problem);
	if (r == 0)
		r = client_history(&stream, arguments->runtime_dir, request, problem);
	return r < 0 ? r : sink_drain(sink, &stream, problem);
}

int loading_analyse_history(const struct arguments *arguments,
			    const struct control_history *request, struct profile **out,
			    struct problem *problem)
{
	const struct arguments analysis = for_analysis(arguments);
	_cleanup_(sink_deinit) struct sink sink = { .needs_timeline = true };
	int r = read_history(&sink, &analysis, request, problem);
	return r < 0 ? r : make_profile(&sink, "that range of history", out, problem);
}

int loading_find_build(const struct arguments *arguments, const struct control_history *request,
		       uint64_t *build, struct problem *problem)
{
	_cleanup_(sink_deinit) struct sink sink = { 0 };
	_cleanup_(profile_freep) struct profile *profile = NULL;
	int r = read_history(&sink, arguments, request, problem);
	if (r >= 0)
		r = loader_make_profile(sink.loader, &(struct view){ 0 }, &profile, problem);
	*build = r < 0 ? 0 : profile->facts.source.build;
	return r;
}
