#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/commands/commands.h"
#include "cli/commands/launch.h"
#include "cli/commands/record_browser.h"
#include "cli/commands/record_request.h"
#include "cli/commands/record_wait.h"
#include "cli/io/terminal.h"

struct recording {
	const struct arguments *arguments;
	struct sink sink;
	struct client_stream stream;
	struct launch launch;
	json_t *target;
	uint64_t started_ns;
};

static void recording_deinit(struct recording *recording)
{
	client_stream_deinit(&recording->stream);
	sink_deinit(&recording->sink);
	launch_deinit(&recording->launch);
	json_decref(recording->target);
}

static bool has_command(const struct recording *recording)
{
	return recording->arguments->operands[0];
}

static int pull(void *context, struct problem *problem)
{
	struct recording *recording = context;
	return sink_pull(&recording->sink, &recording->stream, problem);
}

static int open_session(struct recording *recording, struct ipc_collect *collect,
			struct problem *problem)
{
	const struct arguments *arguments = recording->arguments;
	uint32_t pid = field_count(recording->target, "pid");
	int r = client_collect(&recording->stream, arguments->runtime_dir, pid, collect, problem);
	bool is_default = arguments->presets.count == 0 && arguments->providers.count == 0;
	if ((r != -EACCES && r != -EREMOTEIO) || !is_default ||
	    !sink_keeps_stream(&recording->sink))
		return r;

	/* The runtime's events were refused. The user did not ask for them, so try without. */
	struct problem refusal = *problem;
	_cleanup_(ipc_collect_deinit) struct ipc_collect samples = { 0 };
	r = record_request_make(&samples, arguments, false, problem);
	if (r == 0)
		r = client_collect(&recording->stream, arguments->runtime_dir, pid, &samples,
				   problem);
	if (r == 0)
		log_warning("recording samples only: %s", refusal.text);
	return r;
}

/* All that can be refused is checked before a command is started. */
static int start(struct recording *recording, struct problem *problem)
{
	const struct arguments *arguments = recording->arguments;
	const char *runtime_dir = arguments->runtime_dir;
	_cleanup_(ipc_collect_deinit) struct ipc_collect collect = { 0 };
	json_auto_t *targets = NULL;
	int r = has_command(recording) ? targets_list(runtime_dir, &targets, problem)
				       : targets_find_live(runtime_dir, &arguments->target,
							   &recording->target, problem);
	if (r == 0)
		r = sink_init(&recording->sink, arguments,
			      recording->target ? field_text(recording->target, "name")
						: basename(arguments->operands[0]),
			      problem);
	if (r == 0)
		r = record_request_make(&collect, arguments, sink_keeps_stream(&recording->sink),
					problem);
	if (r == 0 && has_command(recording))
		r = launch_start(&recording->launch, arguments->operands,
				 recording->sink.takes_stdout, problem);
	if (r == 0 && has_command(recording))
		r = launch_await_target(&recording->launch, runtime_dir, &recording->target,
					problem);
	if (r == 0)
		r = open_session(recording, &collect, problem);
	recording->started_ns = clock_now();
	return r;
}

static void announce(const struct recording *recording)
{
	log_info("recording %s (%ju); %s to stop", field_text(recording->target, "name"),
		 (uintmax_t)field_count(recording->target, "pid"),
		 record_wait_keys(recording->arguments));
	if (has_command(recording))
		log_info("missed the first %s of its start-up",
			 units_duration(recording->started_ns - recording->launch.started_ns).text);
}

static int record_process(const struct arguments *arguments, struct problem *problem)
{
	_cleanup_(recording_deinit) struct recording recording = {
		.arguments = arguments,
		.stream = CLIENT_STREAM_INIT,
		.sink.loss_advice =
			"a longer --interval, a larger --buffersize or fewer providers would help",
	};
	terminal_catch_interrupts(INTERRUPT_ENDS_TRACE);
	int r = start(&recording, problem);
	if (r < 0)
		return r;
	announce(&recording);

	const struct record_source source = { recording.stream.fd, pull, .context = &recording };
	r = record_wait(&recording.sink, &source, recording.started_ns, problem);
	bool was_stopped = r > 0;
	if (was_stopped) {
		client_stop(&recording.stream);
		r = sink_drain(&recording.sink, &recording.stream, problem);
	}
	if (r < 0) {
		sink_salvage(&recording.sink);
		return r;
	}
	if (!was_stopped && !has_command(&recording))
		log_info("the trace has ended: the process exited");
	r = sink_finish(&recording.sink, problem);
	if (r < 0 || was_stopped)
		return r;
	launch_await_exit(&recording.launch);
	if (recording.launch.status)
		log_info("the command ended with status %d", recording.launch.status);
	return recording.launch.status;
}

static int run(const struct arguments *arguments, struct problem *problem)
{
	if (arguments->listen)
		return record_browser(arguments, problem);
	if (arguments->origins.count > 0)
		return problem_fail(problem, -EINVAL, "--origin goes only with --listen");
	return record_process(arguments, problem);
}

const struct command command_record = {
	.name = "record",
	.summary = "Trace a process from now on",
	.synopsis = "[OPTION]... -p PID | -n NAME | --listen PORT | -- COMMAND...",
	.details = "Enter, Ctrl+C, --duration or the process's exit ends the trace with a whole "
		   "file.\n"
		   "A COMMAND is ended with the trace; if it exits first, its status is ours.\n"
		   "--listen waits for a Blazor or browser-wasm app, and needs no daemon.\n\n"
		   "Keywords are hex or the runtime's names, and --providers adds to the profile:\n"
		   "  nettracectl record -n Shop --duration 30s -o shop.nettrace -o shop.html\n"
		   "  nettracectl record -n Shop --profile none \\\n"
		   "      --providers "
		   "Microsoft-Windows-DotNETRuntime:GC+Exception:Verbose\n",
	.listen_help = "where a browser's app dials us; a port means loopback",
	.takes = TAKES(PID) | TAKES(NAME) | TAKES(DURATION) | TAKES(OUTPUT) | TAKES(FORMAT) |
		 TAKES(INTERVAL) | TAKES(MODE) | TAKES_VIEW | TAKES(PROFILE) | TAKES(PROVIDERS) |
		 TAKES(BUFFERSIZE) | TAKES(LISTEN) | TAKES(ORIGIN),
	.operands = OPERANDS_COMMAND,
	.run = run,
};
