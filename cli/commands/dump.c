#include "base/clock.h"
#include "cli/commands/commands.h"
#include "cli/commands/range.h"
#include "cli/commands/sink.h"
#include "cli/io/moment.h"
#include "cli/io/terminal.h"

#define DEFAULT_SINCE "10m"

static int ask(struct client_stream *stream, const char *runtime_dir,
	       struct control_history request, const struct control_processes *processes,
	       struct problem *problem)
{
	request.is_of_all = processes->count == 0;
	request.pid = processes->items[0].pid;
	request.name = processes->items[0].name;
	for (size_t i = 1; i < processes->count; i++)
		request.more.items[request.more.count++] = processes->items[i];
	return client_history(stream, runtime_dir, &request, problem);
}

/* The list of targets is fetched only if the names as they were typed find nothing. */
static int open_history(struct client_stream *stream, const struct arguments *arguments,
			const struct control_history *request, struct problem *problem)
{
	struct control_processes processes = arguments->processes;
	int r = ask(stream, arguments->runtime_dir, *request, &processes, problem);
	json_auto_t *targets = NULL;
	if (r != -ESRCH || !arguments->target.name ||
	    targets_list(arguments->runtime_dir, &targets, &(struct problem){ "" }) < 0)
		return r;
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	bool is_resolved = false;
	buffer_puts(&text, problem->text);
	for (size_t i = 0; i < processes.count; i++) {
		const char *typed = processes.items[i].name;
		if (!typed)
			continue;
		if (targets_resolve_name(targets, typed, &processes.items[i].name, problem) < 0)
			return -EINVAL;
		is_resolved |= processes.items[i].name != typed;
		targets_suggest_name(targets, typed, &text);
	}
	return is_resolved ? ask(stream, arguments->runtime_dir, *request, &processes, problem)
			   : problem_fail(problem, r, "%s", buffer_string(&text));
}

static int run(const struct arguments *arguments, struct problem *problem)
{
	struct control_history request = {
		.mode = arguments->given & TAKES(MODE) ? mode_sampled(arguments->mode) : MODE_WALL,
		.managed_only = arguments_need_managed_only(arguments),
	};
	char pid[16];
	snprintf(pid, sizeof(pid), "%u", arguments->target.pid);
	const char *stem = arguments->processes.count != 1 ? "host" : arguments->target.name ?: pid;
	_cleanup_(client_stream_deinit) struct client_stream stream = CLIENT_STREAM_INIT;
	_cleanup_(sink_deinit) struct sink sink = {
		.loss_advice = "the daemon could not keep up then, and 'nettracectl status' counts "
			       "each cause; give it more CPU, or raise record-interval",
		.is_of_history = true,
	};
	terminal_catch_interrupts(INTERRUPT_ABORTS);
	int r = range_of_history(arguments, DEFAULT_SINCE, &request.since_unix_ns,
				 &request.until_unix_ns, problem);
	r = r ?: sink_init(&sink, arguments, stem, problem);
	sink.until_unix_ns = request.until_unix_ns;
	request.takes_digests = r == 0 && sink_makes_only_pages(&sink);
	r = r ?: open_history(&stream, arguments, &request, problem);
	if (r < 0)
		return r;
	r = sink_drain(&sink, &stream, problem);
	if (r < 0) {
		/* Whoever interrupts a dump does not want it, and can ask for it again. */
		if (r != -EINTR)
			sink_salvage(&sink);
		return r;
	}
	if (loader_summary(sink.loader)->n_samples == 0) {
		sink_warn_of_gaps(&sink);
		return moment_fail_as_unrecorded(request.since_unix_ns, request.until_unix_ns,
						 problem);
	}
	return sink_finish(&sink, problem);
}

const struct command command_dump = {
	.name = "dump",
	.summary = "Save a stretch of recorded history, also of a process that has gone",
	.synopsis = "[-p PID | -n NAME]... | --all [--since TIME] [--until TIME] [-o FILE]",
	.details =
		"-p means the newest process that had the pid. -n means every process of that\n"
		"name, each under a root frame of its own, so it spans restarts. Both may be\n"
		"repeated, and 'nettracectl why' and 'report' tell the file's processes apart.\n\n"
		"A TIME is local unless it names a zone: 10m (ago), 03:15, 'yesterday 23:50',\n"
		"'2026-03-14 03:15:20', 2026-03-14T03:15:20Z or @1773458120. A time from a log\n"
		"or a dashboard works too, such as 'Mar 14 03:15:20' or now-1h. '--since start'\n"
		"is the process's start.\n",
	.takes = TAKES_PART | TAKES(ALL) | TAKES(MERGE) | TAKES(OUTPUT) | TAKES(FORMAT) |
		 TAKES(MODE) | TAKES_VIEW,
	.takes_several = true,
	.run = run,
};
