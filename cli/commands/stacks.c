#include "cli/commands/commands.h"
#include "cli/commands/sink.h"
#include "cli/format/render.h"
#include "cli/io/terminal.h"
#include "cli/profile/causes.h"

/* Long enough for a tick to fall on each running thread. */
#define SAMPLER_ARGUMENTS "mode=wall;interval=1;requests=all"
#define SESSION_US 30000

static int print_json(const json_t *target, const struct profile *profile, struct problem *problem)
{
	json_auto_t *json = json_pack(
		"{sO sO ss? so so sO}", "name", field(target, "name"), "pid", field(target, "pid"),
		"source", profile->texts[PROFILE_SOURCES], "threads", format_stacks_json(profile),
		"awaiting", format_chains_json(profile), "deadlock",
		field(profile->causes, "deadlocks.places"));
	return json ? terminal_print_json(json, problem) : problem_no_memory(problem);
}

static int run(const struct arguments *arguments, struct problem *problem)
{
	json_auto_t *target = NULL;
	_cleanup_(client_stream_deinit) struct client_stream stream = CLIENT_STREAM_INIT;
	_cleanup_(sink_deinit) struct sink sink = { .options.lists_requests = true };
	int r = targets_find_live(arguments->runtime_dir, &arguments->target, &target, problem);
	if (r == 0)
		r = sink_init(&sink, arguments, NULL, problem);
	if (r == 0)
		r = client_sample(&stream, arguments->runtime_dir, field_count(target, "pid"),
				  SAMPLER_ARGUMENTS, problem);
	if (r < 0)
		return r;
	usleep(SESSION_US);
	client_stop(&stream);
	r = sink_drain(&sink, &stream, problem);
	if (r < 0)
		return r;
	sink_warn_of_gaps(&sink);

	_cleanup_(profile_freep) struct profile *profile = NULL;
	sink.view.keeps_lines = arguments->given & TAKES(JSON);
	r = sink_make_profile(&sink, &sink.view, &profile, problem);
	if (r < 0)
		return r;
	if (profile->tallies.count == 0)
		return problem_fail(problem, -ENODATA,
				    "no thread was seen: the process has ended or is stalled; see "
				    "'nettracectl ps'");
	if (arguments->given & TAKES(JSON))
		return print_json(target, profile, problem);
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	causes_print_deadlock(&text, profile->causes);
	buffer_puts(&text, text.size > 0 ? "\n" : "");
	if (format_chains(&text, profile) < 0 || format_stacks(&text, profile) < 0)
		return problem_no_memory(problem);
	return terminal_print(&text, problem);
}

const struct command command_stacks = {
	.name = "stacks",
	.summary = "Print where every thread and request is now, with equal stacks grouped",
	.synopsis = "-p PID | -n NAME [OPTION]...",
	.details =
		"Groups go from the largest down, and each stack starts with its innermost call.\n"
		"A deadlock comes first, then what is suspended in an await, then the threads.\n"
		"The process is not stopped.\n",
	.takes = TAKES(PID) | TAKES(NAME) | TAKES_VIEW | TAKES(JSON),
	.run = run,
};
