#include "cli/commands/loading.h"

#include "base/log.h"
#include "cli/analysis/inquiry.h"
#include "cli/commands/range.h"
#include "cli/io/progress.h"
#include "cli/io/terminal.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Returns the file's failures. What is wrong with its contents goes into `*damage`. */
static int feed_file(struct sink *sink, int fd, const char *name, int *damage,
		     struct problem *problem)
{
	_cleanup_(progress_deinit) struct progress progress = { 0 };
	uint8_t bytes[CLIENT_READ_BYTES];
	struct stat status = { 0 };
	fstat(fd, &status);
	for (ssize_t n = 1; n != 0 && *damage == 0;) {
		n = read(fd, bytes, sizeof(bytes));
		if (terminal_n_interrupts())
			return problem_fail(problem, -EINTR, "interrupted");
		if (n < 0)
			return problem_fail(problem, -EIO, "cannot read %s: %m", name);
		*damage = sink_feed(sink, bytes, n, problem);
		if (status.st_size > 0)
			progress_show(&progress, sink->is_survey ? "finding the range" : "reading",
				      (double)sink->n_bytes / (double)status.st_size);
	}
	return 0;
}

static int read_file(struct sink *sink, int fd, const char *name, struct problem *problem)
{
	const struct loader_summary *summary = loader_summary(sink->loader);
	struct problem cause = { "it is cut off" };
	int damage = 0, r = feed_file(sink, fd, name, &damage, &cause);
	if (r == 0 && *summary->cut_short && !sink->is_survey)
		log_warning("%s was cut short when it was made: %s", name, summary->cut_short);
	if (r == 0 && damage == 0 && summary->ended)
		return 0;
	if (r < 0 ||
	    (damage < 0 && damage != -EBADMSG && damage != -EPROTONOSUPPORT && damage != -EFBIG))
		return problem_fail(problem, r ?: damage, "%s", cause.text);
	if (summary->n_samples == 0 && summary->n_other_events == 0)
		return problem_fail(problem, -EBADMSG, "cannot read %s as nettrace: %s", name,
				    sink->n_bytes ? cause.text : "it is empty");
	if (!sink->is_survey)
		log_warning("%s is incomplete (%s); using its first %ju bytes", name, cause.text,
			    (uintmax_t)summary->whole_bytes);
	return 0;
}

/* A time such as 03:15 means nothing until the file's end is known, so the file is read twice. */
static int choose_part(struct sink *sink, const struct arguments *arguments, int fd,
		       const char *name, struct problem *problem)
{
	_cleanup_(sink_deinit) struct sink survey = { .is_survey = true };
	off_t start = lseek(fd, 0, SEEK_CUR);
	if (start < 0)
		return problem_fail(
			problem, -EINVAL,
			"--since, --until, -p and -n cannot choose from a pipe; save it "
			"to a file first");
	int r = sink_init(&survey, &(struct arguments){ 0 }, NULL, problem)
			?: read_file(&survey, fd, name, problem);
	r = r
		    ?: range_of_file(arguments, name, survey.loader, &sink->options, &sink->names,
				     problem);
	if (r == 0 && lseek(fd, start, SEEK_SET) < 0)
		return problem_fail(problem, -EIO, "cannot read %s: %m", name);
	return r;
}

int loading_read_file(struct sink *sink, const struct arguments *arguments, const char *name,
		      struct problem *problem)
{
	_cleanup_close_ int fd =
		strcmp(name, "-") ? open(name, O_RDONLY | O_CLOEXEC | O_NOCTTY) : dup(STDIN_FILENO);
	if (fd < 0)
		return problem_fail(problem, -EIO, "cannot read %s: %m", name);
	if (arguments->outputs.count > 0)
		terminal_catch_interrupts(INTERRUPT_ABORTS);
	int r = arguments->given & TAKES_PART ? choose_part(sink, arguments, fd, name, problem) : 0;
	r = r ?: sink_init(sink, arguments, NULL, problem);
	return r ?: read_file(sink, fd, name, problem);
}

struct arguments loading_for_analysis(const struct arguments *given)
{
	struct arguments arguments = *given;
	arguments.outputs.count = 0;
	arguments.slice = inquiry_loader_options(0).slice;
	arguments.view = inquiry_view(given->view);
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
	const struct arguments analysis = loading_for_analysis(arguments);
	_cleanup_(sink_deinit) struct sink sink = { .options.with_timeline = TIMELINE_FINE };
	return loading_read_file(&sink, &analysis, name, problem)
		       ?: make_profile(&sink, name, out, problem);
}

static int read_history(struct sink *sink, const struct arguments *arguments,
			const struct control_history *request, struct problem *problem)
{
	_cleanup_(client_stream_deinit) struct client_stream stream = CLIENT_STREAM_INIT;
	sink->is_of_history = true;
	sink->until_unix_ns = request->until_unix_ns;
	int r = sink_init(sink, arguments, NULL, problem);
	if (r == 0)
		r = client_history(&stream, arguments->runtime_dir, request, problem);
	return r < 0 ? r : sink_drain(sink, &stream, problem);
}

int loading_analyse_history(const struct arguments *arguments,
			    const struct control_history *request, struct profile **out,
			    struct problem *problem)
{
	const struct arguments analysis = loading_for_analysis(arguments);
	_cleanup_(sink_deinit) struct sink sink = { .options.with_timeline = TIMELINE_FINE };
	int r = read_history(&sink, &analysis, request, problem);
	return r < 0 ? r : make_profile(&sink, "that range of history", out, problem);
}

int loading_find_build(const struct arguments *arguments, const struct control_history *request,
		       uint64_t *build, struct problem *problem)
{
	_cleanup_(sink_deinit) struct sink sink = { 0 };
	_cleanup_(profile_freep) struct profile *profile = NULL;
	const struct arguments plain = { .runtime_dir = arguments->runtime_dir };
	int r = read_history(&sink, &plain, request, problem);
	if (r >= 0)
		r = loader_make_profile(sink.loader, &(struct view){ 0 }, &profile, problem);
	*build = r < 0 ? 0 : profile->facts.source.build;
	return r;
}
