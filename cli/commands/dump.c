#include "base/clock.h"
#include "cli/commands/commands.h"
#include "cli/commands/sink.h"
#include "cli/io/moment.h"
#include "cli/io/terminal.h"

#define DEFAULT_SINCE "10m"

/* The list of targets is fetched only if the name as it was typed finds nothing. */
static int open_history(struct client_stream *stream, const char *runtime_dir,
			struct control_history request, struct problem *problem)
{
	int r = client_history(stream, runtime_dir, &request, problem);
	json_auto_t *targets = NULL;
	if (r != -ESRCH || request.pid ||
	    targets_list(runtime_dir, &targets, &(struct problem){ "" }) < 0)
		return r;
	const char *typed = request.name;
	if (targets_resolve_name(targets, typed, &request.name, problem) < 0)
		return -EINVAL;
	if (request.name != typed)
		return client_history(stream, runtime_dir, &request, problem);
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	buffer_puts(&text, problem->text);
	targets_suggest_name(targets, typed, &text);
	return problem_fail(problem, r, "%s", buffer_string(&text));
}

static int run(const struct arguments *arguments, struct problem *problem)
{
	struct control_history request = {
		.pid = arguments->target.pid,
		.name = arguments->target.name ?: "",
		.mode = arguments->given & TAKES(MODE) ? mode_sampled(arguments->mode) : MODE_WALL,
		.managed_only = arguments_need_managed_only(arguments),
	};
	char pid[16];
	snprintf(pid, sizeof(pid), "%u", request.pid);
	_cleanup_(client_stream_deinit) struct client_stream stream = CLIENT_STREAM_INIT;
	_cleanup_(sink_deinit) struct sink sink = {
		.loss_advice = "the daemon could not keep up then, and 'nettracectl status' counts "
			       "each cause; give it more CPU, or raise record-interval",
	};
	terminal_catch_interrupts(INTERRUPT_ABORTS);
	int r = moment_parse_range(arguments->since ?: DEFAULT_SINCE, arguments->until, "--",
				   &request.since_unix_ns, &request.until_unix_ns, problem);
	if (r == 0)
		r = sink_init(&sink, arguments, arguments->target.name ?: pid, problem);
	if (r == 0)
		r = open_history(&stream, arguments->runtime_dir, request, problem);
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
		return problem_fail(
			problem, -ENODATA,
			"nothing was recorded between %s and %s; 'nettracectl ps' shows how "
			"much history there is",
			moment_format(request.since_unix_ns).text,
			moment_format(request.until_unix_ns ?: clock_read(CLOCK_REALTIME)).text);
	}
	return sink_finish(&sink, problem);
}

const struct command command_dump = {
	.name = "dump",
	.summary = "Save a stretch of recorded history, also of a process that has gone",
	.synopsis = "-p PID | -n NAME [--since TIME] [--until TIME] [-o FILE]",
	.details = "-p means the newest process that had the pid. -n means every process of that\n"
		   "name, each under a root frame of its own, so it spans restarts.\n\n"
		   "A TIME is local unless it names a zone: 10m (ago), 03:15, 'yesterday 23:50',\n"
		   "'2026-03-14 03:15:20', 2026-03-14T03:15:20Z or @1773458120. A time from a log\n"
		   "or a dashboard works too, such as 'Mar 14 03:15:20' or now-1h.\n",
	.takes = TAKES(PID) | TAKES(NAME) | TAKES(SINCE) | TAKES(UNTIL) | TAKES(OUTPUT) |
		 TAKES(FORMAT) | TAKES(MODE) | TAKES_VIEW,
	.run = run,
};
