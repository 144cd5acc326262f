#include "cli/commands/sink.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/format/format.h"
#include "cli/io/terminal.h"

#include <ctype.h>
#include <time.h>

#define STEM_MAX 64
/* sudo and timeout deliver one Ctrl+C twice; that is no wish to give up. */
#define REPEAT_GRACE_NS NS_PER_SECOND
#define END_OF_STREAM "\x01"

static void make_default_name(char name[NAME_MAX], const char *stem, const char *format)
{
	char *end = name;
	for (; *stem && end < name + STEM_MAX; stem++, end++)
		*end = isalnum((unsigned char)*stem) || (strchr(".-", *stem) && end > name) ? *stem
											    : '_';
	struct tm now;
	localtime_r(&(time_t){ time(NULL) }, &now);
	end += strftime(end, STEM_MAX, "-%Y%m%d-%H%M%S", &now);
	snprintf(end, STEM_MAX, ".%s", strcasecmp(format, "pprof") ? format : "pb.gz");
}

int sink_init(struct sink *sink, const struct arguments *arguments, const char *default_stem,
	      struct problem *problem)
{
	int format = output_format_named(arguments->format ?: "");
	if (arguments->format && format < 0)
		return problem_fail(problem, -EINVAL,
				    "--format wants nettrace, html, pprof or folded, not '%s'",
				    arguments->format);
	struct repeated_argument names = arguments->outputs;
	char default_name[NAME_MAX];
	if (names.count == 0 && default_stem) {
		make_default_name(default_name, default_stem, arguments->format ?: "nettrace");
		names.values[names.count++] = default_name;
	} else if (names.count == 0 && arguments->format) {
		names.values[names.count++] = "-";
	}
	sink->arguments = arguments;
	sink->outputs = calloc(names.count + 1, sizeof(*sink->outputs));
	if (!sink->outputs)
		return problem_no_memory(problem);

	struct loader_options options = { .max_items = names.count ? 0 : PROFILE_MAX_ITEMS };
	for (size_t i = 0; i < names.count; i++) {
		struct output *output = &sink->outputs[sink->n_outputs++];
		int r = output_open(output, names.values[i], format, problem);
		if (r < 0)
			return r;
		if (output->format != OUTPUT_NETTRACE)
			options.max_items = PROFILE_MAX_ITEMS;
		output->spares_others = names.values[i] == default_name;
		sink->takes_stdout |= output->is_standard;
		options.with_timeline |= output->format == OUTPUT_FLAME;
	}
	if (format >= 0 && !sink_has_format(sink, format))
		return problem_fail(problem, -EINVAL,
				    "--format %s contradicts the extension of '%s'; change either",
				    arguments->format, names.values[0]);
	return loader_new(&sink->loader, &options) < 0 ? problem_no_memory(problem) : 0;
}

void sink_deinit(struct sink *sink)
{
	for (size_t i = 0; i < sink->n_outputs; i++)
		output_deinit(&sink->outputs[i]);
	free(sink->outputs);
	loader_freep(&sink->loader);
}

bool sink_has_format(const struct sink *sink, enum output_format format)
{
	for (size_t i = 0; i < sink->n_outputs; i++)
		if (sink->outputs[i].format == format)
			return true;
	return false;
}

int sink_feed(struct sink *sink, const void *bytes, size_t size, struct problem *problem)
{
	sink->n_bytes += size;
	for (size_t i = 0; i < sink->n_outputs; i++) {
		if (sink->outputs[i].format != OUTPUT_NETTRACE)
			continue;
		int r = output_write(&sink->outputs[i], bytes, size, problem);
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
	for (int r = 1;;) {
		struct pollfd input = { .fd = stream->fd, .events = POLLIN };
		terminal_wait(&input, 1, UINT64_MAX);
		if (input.revents) {
			heard_ns = clock_now();
			r = sink_pull(sink, stream, problem);
		}
		if (r <= 0)
			return r;
		if (n_interrupts > 0 && clock_now() < started_ns + REPEAT_GRACE_NS)
			n_interrupts = terminal_n_interrupts();
		if (terminal_n_interrupts() > n_interrupts)
			return problem_fail(problem, -EINTR,
					    "interrupted before the trace had ended");
		if (clock_now() > heard_ns + CLIENT_DRAIN_SECONDS * NS_PER_SECOND)
			return problem_fail(
				problem, -ETIMEDOUT,
				"nettraced did not end the trace; look at its log: journalctl "
				"-u nettraced");
	}
}

void sink_warn_of_gaps(const struct loader *loader)
{
	const struct loader_summary *summary = loader_summary(loader);
	const char *notices = (const char *)summary->notices.bytes;
	for (size_t at = 0; at < summary->notices.size; at += strlen(notices + at) + 1)
		log_warning("%s", notices + at);
	if (summary->n_notices > LOADER_MAX_NOTICES)
		log_warning("the trace holds %u more such notices",
			    summary->n_notices - LOADER_MAX_NOTICES);
	if (summary->n_lost_events)
		log_warning("%ju events were lost while tracing; a larger --buffersize or fewer "
			    "providers would help",
			    (uintmax_t)summary->n_lost_events);
}

int sink_make_profile(struct sink *sink, struct profile **out, struct problem *problem)
{
	const struct arguments *arguments = sink->arguments;
	int r = loader_make_profile(sink->loader, arguments->managed_only, out, problem);
	if (r < 0 || (*out)->facts.knows_scheduler)
		return r;
	const struct profile *profile = *out;
	if (profile->n_frames == 1 && !strcmp(profile->frames[0].name, "[unknown]"))
		log_warning("no frame has a name: the runtime writes names last, in its rundown, "
			    "and this trace lacks it");
	if (arguments->mode == MODE_CPU && (arguments->given & TAKES(MODE)))
		log_warning("the runtime's own sampler cannot tell running from waiting, so this "
			    "is wall time");
	uint64_t event_percent = loader_summary(sink->loader)->event_ns /
				 (profile_mode_ns(profile, MODE_WALL) / 100 + 1);
	if (event_percent > 0)
		log_warning("as in dotnet-trace, some other events count as samples; they begin or "
			    "end %ju%% of this time",
			    (uintmax_t)event_percent);
	return 0;
}

static int render(const struct sink *sink, enum output_format format, const struct profile *profile,
		  struct buffer *out)
{
	bool is_chosen = sink->arguments->given & TAKES(MODE);
	enum mode mode = is_chosen ? sink->arguments->mode : MODE_CPU;
	if (format == OUTPUT_FLAME)
		return format_flame(out, profile, mode);
	if (format == OUTPUT_PPROF)
		return format_pprof(out, profile, mode);
	return format_folded(out, profile,
			     !is_chosen && profile_has_waits(profile) ? MODE_WALL : mode);
}

static int complete(struct sink *sink, struct output *output, struct profile **profile,
		    struct problem *problem)
{
	const struct loader_summary *summary = loader_summary(sink->loader);
	if (output->format == OUTPUT_NETTRACE) {
		if (summary->ended || !output_truncate(output, summary->whole_bytes))
			return 0;
		return output_write(output, END_OF_STREAM, strlen(END_OF_STREAM), problem);
	}
	int r = *profile ? 0 : sink_make_profile(sink, profile, problem);
	if (r < 0)
		return r;
	_cleanup_(buffer_deinit) struct buffer bytes = { 0 };
	r = render(sink, output->format, *profile, &bytes);
	if (r == -ENOMEM)
		return problem_no_memory(problem);
	if (r < 0)
		return problem_fail(problem, r, "%s would be over %s; take a shorter range",
				    output->name, units_size(FORMAT_MAX_BYTES).text);
	return output_write(output, bytes.bytes, bytes.size, problem);
}

/* One file's failure does not cost the others. */
int sink_finish(struct sink *sink, struct problem *problem)
{
	const struct loader_summary *summary = loader_summary(sink->loader);
	_cleanup_(profile_freep) struct profile *profile = NULL;
	int result = 0;
	sink_warn_of_gaps(sink->loader);
	for (struct output *output = sink->outputs; output < sink->outputs + sink->n_outputs;
	     output++) {
		struct problem cause;
		int r = complete(sink, output, &profile, &cause);
		if (r == 0)
			r = output_commit(output, &cause);
		if (r < 0 && result < 0)
			log_warning("%s", problem->text);
		if (r < 0)
			result = problem_fail(problem, r, "%s", cause.text);
		else if (*output->path && summary->n_samples == 0)
			log_info("wrote %s (%s): %ju events, and no samples", output->name,
				 units_size(output->size).text, (uintmax_t)summary->n_other_events);
		else if (*output->path)
			log_info("wrote %s (%s): %ju samples over %s", output->name,
				 units_size(output->size).text, (uintmax_t)summary->n_samples,
				 units_duration(summary->duration_ns).text);
	}
	return result;
}

void sink_salvage(struct sink *sink)
{
	const struct loader_summary *summary = loader_summary(sink->loader);
	if (summary->n_samples == 0 && summary->n_other_events == 0)
		return;
	for (size_t i = 0; i < sink->n_outputs; i++)
		output_mark_partial(&sink->outputs[i]);
	struct problem problem;
	if (sink_finish(sink, &problem) < 0)
		log_warning("%s", problem.text);
}
