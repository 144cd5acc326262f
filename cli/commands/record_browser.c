#include "cli/commands/record_browser.h"

#include "base/log.h"
#include "cli/browser/app.h"
#include "cli/commands/record_wait.h"
#include "cli/io/listener.h"
#include "cli/io/terminal.h"

#if HAVE_WEBSOCKET

#define BACKLOG 16
#define PATIENCE_NS (2 * NS_PER_SECOND) /* before the user is told what is being waited for */

struct browser_recording {
	struct sink sink;
	struct buffer trace; /* what the sink has yet to get */
	struct app *app;
};

static void browser_recording_deinit(struct browser_recording *recording)
{
	app_freep(&recording->app);
	buffer_deinit(&recording->trace);
	sink_deinit(&recording->sink);
}

static int check_options(const struct arguments *arguments, struct problem *problem)
{
	if (arguments->given & TAKES(INTERVAL))
		return problem_fail(
			problem, -EINVAL,
			"an app in a browser sets its own interval: leave out --interval, "
			"and give the app DOTNET_EventPipeThreadSamplingRate=MS");
	if (arguments->given & (TAKES(PROFILE) | TAKES(PROVIDERS) | TAKES(BUFFERSIZE)))
		return problem_fail(
			problem, -EINVAL,
			"--listen records only samples; leave out --profile, --providers "
			"and --buffersize");
	if (arguments->mode != MODE_CPU)
		return problem_fail(problem, -EINVAL,
				    "a browser's sampler sees only running code; leave out --mode");
	for (size_t i = 0; i < arguments->origins.count; i++)
		if (!origin_is_valid(arguments->origins.values[i]))
			return problem_fail(problem, -EINVAL,
					    "--origin wants a scheme, a host and any port, such as "
					    "https://shop.example:8443, not '%s'",
					    arguments->origins.values[i]);
	return 0;
}

static int parse_address(struct listener_address *address, const struct arguments *arguments,
			 struct problem *problem)
{
	const char *typed = arguments->listen;
	char with_colon[NI_MAXHOST];
	snprintf(with_colon, sizeof(with_colon), "%s%s", strchr(typed, ':') ? "" : ":", typed);
	if (!listener_parse(address, with_colon, "127.0.0.1"))
		return problem_fail(
			problem, -EINVAL,
			"--listen wants a port, or an IP address and a port, such as 8088 "
			"or [::1]:8088, not '%s'",
			typed);
	if (!listener_is_loopback(address) && arguments->origins.count == 0)
		return problem_fail(problem, -EINVAL,
				    "%s can be reached from other machines, so say which page to "
				    "expect: add --origin URL, or give only the port",
				    typed);
	return 0;
}

static int start(struct browser_recording *recording, const struct arguments *arguments,
		 struct problem *problem)
{
	struct listener_address address;
	int r = check_options(arguments, problem) ?: parse_address(&address, arguments, problem)
			?: sink_init(&recording->sink, arguments, "browser", problem);
	int fd = r ?: listener_open(&address, arguments->listen, BACKLOG, problem);
	if (fd < 0)
		return fd;
	const struct listener_name name = listener_name(fd);
	r = app_new(&recording->app, fd,
		    (struct origins){ arguments->origins.values, arguments->origins.count },
		    &recording->trace, problem);
	if (r == 0)
		log_info("waiting for an app at ws://%s; load its page now", name.text);
	return r;
}

static int pass_on(struct browser_recording *recording, struct problem *problem)
{
	size_t size = TAKE(recording->trace.size, 0);
	return size ? sink_feed(&recording->sink, recording->trace.bytes, size, problem) : 0;
}

static int pull(void *context, struct problem *problem)
{
	struct browser_recording *recording = context;
	int r = app_run(recording->app, problem);
	return r < 0 ? r : pass_on(recording, problem) ?: r;
}

static int wait_and_pull(struct browser_recording *recording, struct problem *problem)
{
	terminal_wait(&(struct pollfd){ .fd = app_fd(recording->app), .events = POLLIN }, 1,
		      UINT64_MAX);
	return pull(recording, problem);
}

static int await_app(struct browser_recording *recording, struct problem *problem)
{
	int r = 1;
	while (r > 0 && !app_origin(recording->app)) {
		if (terminal_n_interrupts())
			return problem_fail(
				problem, -EINTR,
				"no app was recorded; it needs EnableDiagnostics, and "
				"must dial us after we have started: see nettracectl(1)");
		r = wait_and_pull(recording, problem);
	}
	return r;
}

/* Returns 1 if the app has not ended its trace when we, or the user, give up on it. */
static int stop(struct browser_recording *recording, struct problem *problem)
{
	uint64_t started_ns = clock_now();
	unsigned n_interrupts = terminal_n_interrupts();
	bool has_told = false;
	app_stop(recording->app);
	int r = pull(recording, problem);
	while (r > 0 && clock_now() < started_ns + RECORD_BROWSER_DRAIN_SECONDS * NS_PER_SECOND) {
		if (n_interrupts > 0 && clock_now() < started_ns + TERMINAL_REPEAT_GRACE_NS)
			n_interrupts = terminal_n_interrupts();
		if (terminal_n_interrupts() > n_interrupts)
			break;
		if (clock_now() > started_ns + PATIENCE_NS && !TAKE(has_told, true))
			log_info(
				"the app is busy, and sends its last samples only when it is done; "
				"Ctrl+C goes on without them");
		r = wait_and_pull(recording, problem);
	}
	return r;
}

static int record(struct browser_recording *recording, const char **notice, struct problem *problem)
{
	int r = await_app(recording, problem);
	if (r <= 0)
		return r;
	log_info("recording the app of %s; close its tab, or %s to stop",
		 app_origin(recording->app), record_wait_keys(recording->sink.arguments));
	const struct record_source source = { app_fd(recording->app), pull, recording,
					      .has_timers = true };
	r = record_wait(&recording->sink, &source, clock_now(), problem);
	if (r == 0)
		log_info("the trace has ended: the page was closed");
	if (r > 0 && (r = stop(recording, problem)) > 0)
		*notice = "the app was still busy at the end, so the samples of its last task are "
			  "missing";
	return MIN(r, 0);
}

int record_browser(const struct arguments *arguments, struct problem *problem)
{
	_cleanup_(browser_recording_deinit) struct browser_recording recording = {
		.sink.loss_advice = "the app's buffer overflowed in one long task; a longer "
				    "sampling interval would help",
	};
	const char *notice = NULL;
	terminal_catch_interrupts(INTERRUPT_ENDS_TRACE);
	int r = start(&recording, arguments, problem);
	if (r < 0)
		return r;
	r = record(&recording, &notice, problem);
	/* After a failure, what came before it is still worth keeping. */
	struct problem later, *first = r < 0 ? &later : problem;
	int finished = app_finish(recording.app, r < 0 ? APP_FAILED_NOTICE : notice, first);
	int passed = pass_on(&recording, finished < 0 ? &later : first);
	r = r ?: finished ?: passed;
	if (r == 0)
		return sink_finish(&recording.sink, problem);
	sink_salvage(&recording.sink);
	return r;
}

#else

int record_browser(const struct arguments *arguments, struct problem *problem)
{
	return problem_fail(
		problem, -ENOSYS,
		"this nettracectl was built without WebSocket; install libmicrohttpd-dev, "
		"libwslay-dev and libgnutls28-dev, then run 'make clean all'");
}

#endif
