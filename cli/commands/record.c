#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/commands/commands.h"
#include "cli/commands/launch.h"
#include "cli/commands/record_request.h"
#include "cli/commands/sink.h"
#include "cli/io/terminal.h"

#include <sys/stat.h>

#define PROGRESS_NS (250 * NS_PER_MS)
#define CLEAR_LINE "\r\033[K"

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

/* Enter stops a trace on a terminal. On a pipe it does so only without --duration. */
static bool enter_stops(const struct recording *recording)
{
	struct stat input;
	if (has_command(recording))
		return false;
	return terminal_is_ours(STDIN_FILENO) ||
	       (!recording->arguments->duration_ns && fstat(STDIN_FILENO, &input) == 0 &&
		S_ISFIFO(input.st_mode));
}

static bool read_enter(struct pollfd *keys)
{
	char typed[256];
	bool may_read = !isatty(keys->fd) || terminal_is_ours(keys->fd);
	ssize_t n = may_read ? read(keys->fd, typed, sizeof(typed)) : 0;
	if (n <= 0)
		keys->fd = -1;
	return n > 0 && (memchr(typed, '\n', n) || memchr(typed, '\r', n));
}

static void show_progress(const struct recording *recording)
{
	uint64_t duration_ns = recording->arguments->duration_ns;
	uintmax_t seconds = (clock_now() - recording->started_ns) / NS_PER_SECOND;
	fprintf(stderr, CLEAR_LINE "%ju:%02ju%s%s, %ju samples, %s ", seconds / 60, seconds % 60,
		duration_ns ? " of " : "", duration_ns ? units_duration(duration_ns).text : "",
		(uintmax_t)loader_summary(recording->sink.loader)->n_samples,
		units_size(recording->sink.n_bytes).text);
}

/* Returns 1 when it is time to stop, and 0 if the stream ended first. */
static int record_until_stopped(struct recording *recording, struct problem *problem)
{
	uint64_t duration_ns = recording->arguments->duration_ns, next_progress_ns = 0;
	uint64_t end_ns = duration_ns ? recording->started_ns + duration_ns : UINT64_MAX;
	struct pollfd fds[] = {
		{ .fd = recording->stream.fd, .events = POLLIN },
		{ .fd = enter_stops(recording) ? STDIN_FILENO : -1, .events = POLLIN },
	};
	int r = 1;
	while (r > 0 && clock_now() < end_ns && !terminal_n_interrupts()) {
		if (clock_now() >= next_progress_ns && terminal_is_ours(STDERR_FILENO)) {
			show_progress(recording);
			next_progress_ns = clock_now() + PROGRESS_NS;
		}
		terminal_wait(fds, ARRAY_SIZE(fds), end_ns);
		if (fds[0].revents)
			r = sink_pull(&recording->sink, &recording->stream, problem);
		if (fds[1].revents && read_enter(&fds[1]))
			break;
	}
	if (next_progress_ns)
		fputs(CLEAR_LINE, stderr);
	return r;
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
		 enter_stops(recording) ? "Enter or Ctrl+C" : "Ctrl+C");
	if (has_command(recording))
		log_info("missed the first %s of its start-up",
			 units_duration(recording->started_ns - recording->launch.started_ns).text);
}

static int run(const struct arguments *arguments, struct problem *problem)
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

	r = record_until_stopped(&recording, problem);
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

const struct command command_record = {
	.name = "record",
	.summary = "Trace a process from now on",
	.synopsis = "[OPTION]... -p PID | -n NAME | -- COMMAND...",
	.details = "Enter, Ctrl+C, --duration or the process's exit ends the trace with a whole "
		   "file.\n"
		   "A COMMAND is ended with the trace; if it exits first, its status is ours.\n\n"
		   "Keywords are hex or the runtime's names, and --providers adds to the profile:\n"
		   "  nettracectl record -n Shop --duration 30s -o shop.nettrace -o shop.html\n"
		   "  nettracectl record -n Shop --profile none \\\n"
		   "      --providers "
		   "Microsoft-Windows-DotNETRuntime:GC+Exception:Verbose\n",
	.takes = TAKES(PID) | TAKES(NAME) | TAKES(DURATION) | TAKES(OUTPUT) | TAKES(FORMAT) |
		 TAKES(INTERVAL) | TAKES(MODE) | TAKES_VIEW | TAKES(PROFILE) | TAKES(PROVIDERS) |
		 TAKES(BUFFERSIZE),
	.operands = OPERANDS_COMMAND,
	.run = run,
};
