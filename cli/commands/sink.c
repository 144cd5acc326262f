#include "cli/commands/sink.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/format/render.h"
#include "cli/io/progress.h"
#include "cli/io/terminal.h"
#include "cli/profile/symbol_folders.h"
#include "proto/trace.h"

#include <ctype.h>
#include <time.h>

#define STEM_MAX 64
#define MANY_PROCESSES 10

static void make_default_name(char name[NAME_MAX], const char *stem, const struct format *format)
{
	char *end = name;
	for (; *stem && end < name + STEM_MAX; stem++, end++)
		*end = isalnum((unsigned char)*stem) || (strchr(".-", *stem) && end > name) ? *stem
											    : '_';
	struct tm now;
	localtime_r(&(time_t){ time(NULL) }, &now);
	end += strftime(end, STEM_MAX, "-%Y%m%d-%H%M%S", &now);
	snprintf(end, STEM_MAX, "%s", format->extension);
}

/* The extension picks the format, or else `asked`, which may be NULL. */
static int open_output(struct sink_output *output, const char *name, const struct format *asked,
		       struct problem *problem)
{
	_cleanup_(buffer_deinit) struct buffer known = { 0 };
	*output = (struct sink_output){ .format = format_of_file(name) ?: asked, .file.fd = -1 };
	if (!output->format)
		return problem_fail(problem, -EINVAL,
				    "cannot tell the format of '%s': end it in %s, or add --format",
				    name, format_list_extensions(&known));
	int r = output_open(&output->file, name, output->format->extension, problem);
	if (r == 0 && output->file.is_standard && isatty(STDOUT_FILENO) &&
	    !output->format->suits_terminal)
		return problem_fail(problem, -EINVAL, "that is not for a terminal; redirect it");
	return r;
}

int sink_init(struct sink *sink, const struct arguments *arguments, const char *default_stem,
	      struct problem *problem)
{
	_cleanup_(buffer_deinit) struct buffer known = { 0 };
	const struct format *asked = format_named(arguments->format ?: "");
	if (arguments->format && !asked)
		return problem_fail(problem, -EINVAL, "--format wants %s, not '%s'",
				    format_list_names(&known), arguments->format);
	struct repeated_argument names = arguments->outputs;
	char default_name[NAME_MAX];
	if (names.count == 0 && default_stem) {
		make_default_name(default_name, default_stem, asked ?: &formats[0]);
		names.values[names.count++] = default_name;
	} else if (names.count == 0 && asked) {
		names.values[names.count++] = "-";
	}
	sink->arguments = arguments;
	sink->view = arguments->view;
	int r = symbol_folders_open(&sink->view.symbols, arguments->symbols.values,
				    arguments->symbols.count, problem);
	if (r < 0)
		return r;
	sink->outputs = calloc(names.count + 1, sizeof(*sink->outputs));
	if (!sink->outputs)
		return problem_no_memory(problem);

	struct loader_options options = sink->options;
	options.max_items = names.count || sink->is_survey ? 0 : PROFILE_MAX_ITEMS;
	options.slice = arguments->slice;
	bool uses_asked = false;
	for (size_t i = 0; i < names.count; i++) {
		struct sink_output *output = &sink->outputs[sink->n_outputs++];
		r = open_output(output, names.values[i], asked, problem);
		if (r < 0)
			return r;
		if (output->format->render)
			options.max_items = PROFILE_MAX_ITEMS;
		output->file.spares_others = names.values[i] == default_name;
		sink->takes_stdout |= output->file.is_standard;
		if (output->format->needs_timeline)
			options.with_timeline = TIMELINE_COARSE;
		uses_asked |= output->format == asked;
	}
	if (asked && !uses_asked)
		return problem_fail(problem, -EINVAL,
				    "--format %s contradicts the extension of '%s'; change either",
				    arguments->format, names.values[0]);
	if (sink_keeps_stream(sink) &&
	    (sink->view.frames == FRAMES_APP ||
	     (arguments->given & (TAKES_SLICE | TAKES(MERGE) | TAKES(SYMBOLS) | TAKES(NAMES)))))
		log_warning("a .nettrace keeps the whole trace as it is; give --thread, "
			    "--endpoint, --by, --async, --merge, --names, --symbols and --frames "
			    "app to 'nettracectl report' when you read it");
	return loader_new(&sink->loader, &options) < 0 ? problem_no_memory(problem) : 0;
}

void sink_deinit(struct sink *sink)
{
	for (size_t i = 0; i < sink->n_outputs; i++)
		output_deinit(&sink->outputs[i].file);
	free(sink->outputs);
	loader_freep(&sink->loader);
	buffer_deinit(&sink->names);
	symbol_folders_freep(&sink->view.symbols);
}

bool sink_keeps_stream(const struct sink *sink)
{
	for (size_t i = 0; i < sink->n_outputs; i++)
		if (!sink->outputs[i].format->render)
			return true;
	return false;
}

bool sink_makes_only_pages(const struct sink *sink)
{
	for (size_t i = 0; i < sink->n_outputs; i++)
		if (!sink->outputs[i].format->needs_timeline)
			return false;
	return true;
}

int sink_feed(struct sink *sink, const void *bytes, size_t size, struct problem *problem)
{
	sink->n_bytes += size;
	for (size_t i = 0; i < sink->n_outputs; i++) {
		if (sink->outputs[i].format->render)
			continue;
		int r = output_write(&sink->outputs[i].file, bytes, size, problem);
		if (r < 0)
			return r;
	}
	return loader_feed(sink->loader, bytes, size, problem);
}

int sink_pull(struct sink *sink, struct client_stream *stream, struct problem *problem)
{
	uint8_t bytes[CLIENT_READ_BYTES];
	ssize_t n = client_read(stream, bytes, sizeof(bytes), problem);
	if (n <= 0)
		return (int)n ?: loader_check_whole(sink->loader, problem);
	int r = sink_feed(sink, bytes, n, problem);
	return r < 0 ? r : 1;
}

int sink_drain(struct sink *sink, struct client_stream *stream, struct problem *problem)
{
	uint64_t started_ns = clock_now(), heard_ns = started_ns;
	unsigned n_interrupts = terminal_n_interrupts();
	_cleanup_(progress_deinit) struct progress progress = { 0 };
	for (int r = 1;;) {
		struct pollfd input = { .fd = stream->fd, .events = POLLIN };
		terminal_wait(&input, 1, UINT64_MAX);
		if (input.revents) {
			heard_ns = clock_now();
			r = sink_pull(sink, stream, problem);
		}
		if (r <= 0)
			return r;
		if (sink->is_of_history)
			progress_show(&progress, "reading history",
				      loader_share_read(sink->loader, sink->until_unix_ns));
		if (n_interrupts > 0 && clock_now() < started_ns + TERMINAL_REPEAT_GRACE_NS)
			n_interrupts = terminal_n_interrupts();
		if (terminal_is_aborted() || terminal_n_interrupts() > n_interrupts)
			return problem_fail(problem, -EINTR,
					    "interrupted before the trace had ended");
		if (clock_now() > heard_ns + CLIENT_DRAIN_SECONDS * NS_PER_SECOND)
			return problem_fail(problem, -ETIMEDOUT, CLIENT_NO_END);
	}
}

void sink_warn_of_gaps(const struct sink *sink)
{
	const struct loader_summary *summary = loader_summary(sink->loader);
	const char *notices = (const char *)summary->notices.bytes;
	/* With --symbols, sink_warn_of_view() says which files are still missing. */
	for (size_t at = 0; at < summary->notices.size; at += strlen(notices + at) + 1)
		if (!sink->view.symbols || !loader_is_notice_of_offsets(notices + at))
			log_warning("%s", notices + at);
	if (summary->n_notices > LOADER_MAX_NOTICES)
		log_warning("the trace holds %u more such notices",
			    summary->n_notices - LOADER_MAX_NOTICES);
	const char *advice = sink->loss_advice ?: "", *separator = *advice ? "; " : "";
	if (summary->n_lost_events)
		log_warning("%ju events were lost when the trace was taken%s%s",
			    (uintmax_t)summary->n_lost_events, separator, advice);
	else if (summary->has_lost_time && summary->n_notices == 0)
		log_warning("some samples were lost, and their time shows as [lost]%s%s", separator,
			    advice);
}

void sink_warn_of_view(const struct view *view, const struct profile *profile)
{
	const struct buffer *problems =
		view->symbols ? symbol_folders_problems(view->symbols) : &(struct buffer){ 0 };
	const char *first = (const char *)problems->bytes;
	for (size_t at = 0; at < problems->size; at += strlen(first + at) + 1)
		log_warning("%s", first + at);
	const char *advice =
		view->lines || view->symbols ? profile->texts[PROFILE_LINE_ADVICE] : NULL;
	for (; advice; advice = strchr(advice, '\n')) {
		advice += *advice == '\n';
		log_warning("%.*s", (int)strcspn(advice, "\n"), advice);
	}
	if ((view->frames == FRAMES_APP || view->app) && !profile_has_own_code(profile))
		log_warning("no frame is the application's; give --app the names of its assemblies "
			    "or namespaces, such as --app Shop,Acme.Billing");
}

static void warn_of_other_profilers(const struct sink *sink, const struct profile *profile)
{
	const struct arguments *arguments = sink->arguments;
	if (profile->facts.is_system_trace)
		log_warning("%s", profile->texts[PROFILE_NOTICES]);
	if (profile->facts.knows_scheduler)
		return;
	if (profile->n_frames == 1 && !strcmp(profile->frames[0].name, "[unknown]"))
		log_warning("no frame has a name: the runtime writes names last, in its rundown, "
			    "and this trace lacks it");
	if (arguments->mode == MODE_CPU && (arguments->given & TAKES(MODE)))
		log_warning("the runtime's own sampler cannot tell running from waiting, so this "
			    "is wall time");
	uint64_t event_percent = loader_summary(sink->loader)->event_ns /
				 (profile_mode_total(profile, MODE_WALL) / 100 + 1);
	if (event_percent > 0)
		log_warning("as in dotnet-trace, some other events count as samples; they begin or "
			    "end %ju%% of this time",
			    (uintmax_t)event_percent);
}

void sink_warn_of_mode(const struct profile *profile, enum mode mode)
{
	const struct values *metrics = &profile->facts.metrics.whole;
	if (mode <= MODE_WALL)
		return;
	if (!metrics->known)
		log_warning(
			"this trace has no causes: 'nettracectl record' and 'dump' add them, "
			"and other clients must ask for the provider " TRACE_PROVIDER_NETTRACED);
	else if ((mode == MODE_ALLOCATIONS && !values_have(metrics, METRIC_SMALL_BYTES)) ||
		 (mode != MODE_ALLOCATIONS && mode != MODE_CRASH &&
		  !values_have(metrics, METRIC_THROWS)))
		log_warning("this runtime does not show its %s from outside",
			    mode_entry(mode)->name);
	else if (mode >= MODE_LOCKS && mode <= MODE_DEADLOCKS && !profile_has_waits(profile))
		log_warning(
			"this trace has no waits, and so no locks; take one without --mode cpu");
}

int sink_make_profile(struct sink *sink, const struct view *view, struct profile **out,
		      struct problem *problem)
{
	_cleanup_(profile_freep) struct profile *profile = NULL;
	int r = loader_make_profile(sink->loader, view, &profile, problem)
			?: slice_check(&sink->arguments->slice, profile, problem);
	if (r < 0)
		return r;
	if (!TAKE(sink->has_warned, true)) {
		warn_of_other_profilers(sink, profile);
		sink_warn_of_view(view, profile);
		sink_warn_of_mode(profile, sink->arguments->mode);
		if (profile->facts.n_processes >= MANY_PROCESSES &&
		    !sink->arguments->slice.merges_processes)
			log_info("each of these %u processes has stacks of its own; --merge adds "
				 "up those of one name",
				 profile->facts.n_processes);
		if (sink->arguments->slice.by_endpoint &&
		    !values_have(&profile->facts.metrics.whole, METRIC_REQUESTS))
			log_warning("this trace has no endpoints, which take " ENDPOINT_NEEDS);
	}
	*out = TAKE_PTR(profile);
	return 0;
}

static enum mode choose_mode(const struct arguments *arguments, const struct format *format,
			     const struct profile *profile)
{
	if (arguments->given & TAKES(MODE))
		return arguments->mode;
	return format->shows_waits && profile_has_waits(profile) ? MODE_WALL : MODE_CPU;
}

/* A copy that was cut off is taken back to its last whole block, and gets a proper end. */
static int end_copy(const struct loader_summary *summary, struct output *file,
		    struct problem *problem)
{
	if (summary->ended || !output_truncate(file, summary->whole_bytes))
		return 0;
	struct cursor end = summary->end_marker;
	return output_write(file, end.at, end.left, problem);
}

static int complete(struct sink *sink, struct sink_output *output, struct problem *problem)
{
	const struct format *format = output->format;
	if (!format->render)
		return end_copy(loader_summary(sink->loader), &output->file, problem);
	_cleanup_(profile_freep) struct profile *profile = NULL;
	const struct view view = format_view(format, sink->view);
	int r = sink_make_profile(sink, &view, &profile, problem);
	if (r < 0)
		return r;
	_cleanup_(buffer_deinit) struct buffer bytes = { 0 };
	if (sink->arguments->mode > MODE_WALL && !TAKE(sink->has_told_estimate, true)) {
		format_estimate(&bytes, profile, sink->arguments->mode);
		log_info("%s", buffer_string(&bytes));
		buffer_clear(&bytes);
	}
	r = format->render(&bytes, profile, choose_mode(sink->arguments, format, profile));
	if (r == -ENOMEM)
		return problem_no_memory(problem);
	if (r < 0)
		return problem_fail(problem, r, "%s would be over %s; take a shorter range",
				    output->file.name, units_size(FORMAT_MAX_BYTES).text);
	return output_write(&output->file, bytes.bytes, bytes.size, problem);
}

int sink_finish(struct sink *sink, struct problem *problem)
{
	const struct loader_summary *summary = loader_summary(sink->loader);
	int result = 0;
	sink_warn_of_gaps(sink);
	for (size_t i = 0; i < sink->n_outputs; i++) {
		struct output *output = &sink->outputs[i].file;
		bool is_copy = !sink->outputs[i].format->render;
		struct problem cause;
		/* A pipe that has failed once would only fail, or stall, again. */
		if (output->error && !*output->temporary)
			continue;
		int r = complete(sink, &sink->outputs[i], &cause);
		if (r == 0)
			r = output_commit(output, &cause);
		if (r < 0 && result < 0 && strcmp(cause.text, problem->text) != 0)
			log_warning("%s", problem->text);
		if (r < 0)
			result = problem_fail(problem, r, "%s", cause.text);
		else if (*output->path && summary->n_samples == 0)
			log_info("wrote %s (%s): %ju events, and no samples", output->name,
				 units_size(output->size).text, (uintmax_t)summary->n_other_events);
		else if (*output->path)
			log_info("wrote %s (%s): %ju samples over %s", output->name,
				 units_size(output->size).text,
				 (uintmax_t)(is_copy ? summary->n_samples
						     : summary->n_taken_samples),
				 units_duration(is_copy ? summary->duration_ns
							: loader_span_ns(sink->loader))
					 .text);
	}
	return result;
}

void sink_salvage(struct sink *sink)
{
	const struct loader_summary *summary = loader_summary(sink->loader);
	if (summary->n_samples == 0 && summary->n_other_events == 0)
		return;
	for (size_t i = 0; i < sink->n_outputs; i++)
		output_mark_partial(&sink->outputs[i].file);
	struct problem problem;
	if (sink_finish(sink, &problem) < 0)
		log_warning("%s", problem.text);
}
