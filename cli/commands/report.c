#include "base/log.h"
#include "cli/commands/commands.h"
#include "cli/commands/loading.h"
#include "cli/format/render.h"
#include "cli/io/terminal.h"
#include "cli/profile/causes.h"

#define DEFAULT_ROWS 25

static int print_ranking(struct sink *sink, struct problem *problem)
{
	const struct arguments *arguments = sink->arguments;
	_cleanup_(profile_freep) struct profile *profile = NULL;
	int r = sink_make_profile(sink, &sink->view, &profile, problem);
	if (r < 0)
		return r;
	if (arguments->given & TAKES(JSON))
		return terminal_print_json(profile->causes, problem);
	struct ranking_options options = {
		.mode = arguments->mode,
		.by_total = arguments->given & TAKES(INCLUSIVE),
		.max_rows = arguments->max_rows ?: DEFAULT_ROWS,
	};
	if (!(arguments->given & TAKES(MODE)) && profile_mode_total(profile, MODE_CPU) == 0) {
		log_info("no thread ran, so this is where they waited");
		options.mode = MODE_WALL;
	}
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	if (format_ranking(&text, profile, &options) < 0)
		return problem_no_memory(problem);
	_cleanup_(buffer_deinit) struct buffer causes = { 0 };
	causes_print(&causes, profile->causes);
	if (causes.size > 0)
		buffer_printf(&text, "\n%s", buffer_string(&causes));
	if (profile->texts[PROFILE_SOURCES])
		buffer_printf(&text, "\nFrom %s\n", profile->texts[PROFILE_SOURCES]);
	return terminal_print(&text, problem);
}

static int run(const struct arguments *arguments, struct problem *problem)
{
	const char *name = arguments->operands[0];
	if ((arguments->given & TAKES(JSON)) &&
	    (arguments->given & (TAKES(OUTPUT) | TAKES(FORMAT))))
		return problem_fail(problem, -EINVAL,
				    "--json prints the causes in place of the table; leave out -o "
				    "and --format");
	_cleanup_(sink_deinit) struct sink sink = { 0 };
	int r = loading_read_file(&sink, arguments, name, problem);
	if (r < 0)
		return r;
	if (loader_summary(sink.loader)->n_samples == 0 && !sink_keeps_stream(&sink))
		return problem_fail(problem, -ENODATA,
				    "%s has no samples; record with the provider " PROVIDER_SAMPLER
				    ", or with collect-linux's profile cpu-sampling",
				    name);
	if ((arguments->given & (TAKES(MODE) | TAKES(FRAMES))) && sink_keeps_stream(&sink))
		log_warning(
			"a .nettrace is copied as it is; --mode and --frames apply to the other "
			"formats");
	if ((arguments->given & TAKES_PART) && sink_keeps_stream(&sink))
		log_warning("a .nettrace is copied whole; --since, --until, -p and -n apply to the "
			    "other formats");
	if (loader_summary(sink.loader)->has_secrets && sink_keeps_stream(&sink))
		log_warning("the command line in %s seems to hold a secret, which a copy as "
			    ".nettrace keeps; the other formats mask it",
			    name);
	r = sink_finish(&sink, problem);
	return r < 0 || sink.n_outputs > 0 ? r : print_ranking(&sink, problem);
}

const struct command command_report = {
	.name = "report",
	.summary = "Print the hottest methods of a .nettrace file, or convert it",
	.synopsis = "FILE [OPTION]...",
	.details =
		"It needs no daemon, and also reads the traces of 'dotnet-trace collect' and\n"
		"'collect-linux'. The table is of CPU time unless --mode is given. Under it are\n"
		"the causes that stand out, such as GC and locks; --json prints them "
		"all.\n\n" HELP_COLUMNS,
	.since_help = "where the range starts; an age counts from the file's end",
	.until_help = "where it ends",
	.takes_several = true,
	.takes = TAKES_PART | TAKES(MERGE) | TAKES(OUTPUT) | TAKES(FORMAT) | TAKES(MODE) |
		 TAKES_VIEW | TAKES(INCLUSIVE) | TAKES(ROWS) | TAKES(JSON),
	.operands = OPERANDS_FILE,
	.run = run,
};
