#include "cli/browser/app.h"

#include "base/clock.h"
#include "base/log.h"
#include "cli/browser/rewriter.h"
#include "cli/browser/websocket.h"
#include "proto/ipc.h"

/* The events for each method and module that is loaded. */
#define RUNTIME_KEYWORDS_LOADER_AND_JIT 0x18

enum role {
	ROLE_NONE,     /* a free entry */
	ROLE_STRANGER, /* it has not advertised yet */
	ROLE_READY,    /* it waits for a command */
	ROLE_REPLY,    /* nothing but a reply will come */
	ROLE_SAMPLES,
	ROLE_NAMES,
};

struct line {
	enum role role;
	struct websocket *socket;
	struct buffer received;
	uint64_t opened_ns;
	uint64_t session_id;
	bool has_replied, is_stopping;
};

struct app {
	struct websocket_server *server;
	struct line lines[APP_MAX_SOCKETS];
	struct buffer *output;
	struct rewriter *rewriter; /* NULL until an app has advertised */
	char origin[ORIGIN_MAX_BYTES + 1];
	uint64_t pid; /* made up by the runtime, for each load of a page */
	uint64_t started_ns, stopped_ns;
	unsigned n_rundowns;
	bool has_asked_for_samples, has_resumed;
	bool has_names; /* as many as it will get, so samples are no longer held */
	bool has_ended;
};

static void close_line(struct line *line)
{
	websocket_free(line->socket);
	buffer_deinit(&line->received);
	*line = (struct line){ 0 };
}

/* The oldest line of that role, or NULL. */
static struct line *find_line(struct app *app, enum role role)
{
	struct line *found = NULL;
	for (struct line *line = app->lines; line < app->lines + APP_MAX_SOCKETS; line++)
		if (line->role == role && (!found || line->opened_ns < found->opened_ns))
			found = line;
	return found;
}

static void on_socket(void *owner, struct websocket *socket)
{
	struct line *line = find_line(owner, ROLE_NONE) ?: find_line(owner, ROLE_STRANGER);
	if (!line) {
		websocket_free(socket);
		return;
	}
	close_line(line);
	*line = (struct line){ ROLE_STRANGER, socket, .opened_ns = clock_now() };
}

int app_new(struct app **out, int listener, struct origins origins, struct buffer *output,
	    struct problem *problem)
{
	_cleanup_close_ int fd = listener;
	_cleanup_(app_freep) struct app *app = calloc(1, sizeof(*app));
	if (!app)
		return problem_no_memory(problem);
	app->output = output;
	int r = websocket_server_new(&app->server, TAKE_FD(fd), origins, on_socket, app);
	if (r < 0)
		return problem_fail(problem, -EIO, "cannot start the WebSocket server: %s",
				    strerror(-r));
	*out = TAKE_PTR(app);
	return 0;
}

void app_free(struct app *app)
{
	for (size_t i = 0; i < APP_MAX_SOCKETS; i++)
		close_line(&app->lines[i]);
	websocket_server_freep(&app->server);
	rewriter_freep(&app->rewriter);
	free(app);
}

int app_fd(const struct app *app)
{
	return websocket_server_fd(app->server);
}

const char *app_origin(const struct app *app)
{
	return app->started_ns ? app->origin : NULL;
}

void app_stop(struct app *app)
{
	app->stopped_ns = clock_now();
}

/* The pid tells apps apart. The cookie cannot: connectDSRouter() makes one up for its socket. */
static int read_advertisement(struct app *app, struct line *line, int error,
			      struct problem *problem)
{
	const char *origin = websocket_origin(line->socket);
	uint64_t pid;
	if (line->received.size < IPC_ADVERTISEMENT_SIZE && error != -EPROTO)
		return 0;
	if (ipc_read_advertisement(cursor_over(line->received.bytes, line->received.size), &pid) <
	    0) {
		log_warning("dropped a client from %s: it is not a .NET runtime", origin);
		close_line(line);
		return 0;
	}
	if (!app->rewriter) {
		app->pid = pid;
		snprintf(app->origin, sizeof(app->origin), "%s", origin);
		if (rewriter_new(&app->rewriter, app->output, origin) < 0)
			return problem_no_memory(problem);
	}
	if (pid != app->pid || strcmp(origin, app->origin) != 0) {
		log_warning("turned away a second app, from %s: one is recorded at a time", origin);
		close_line(line);
		return 0;
	}
	line->role = ROLE_READY;
	buffer_clear(&line->received);
	return 0;
}

static int read_reply(struct line *line, struct problem *problem)
{
	struct buffer *received = &line->received;
	struct ipc_header header;
	if (received->size < IPC_HEADER_SIZE)
		return 0;
	if (ipc_read_header(&header, received->bytes) < 0)
		return problem_fail(problem, -EPROTO, "the app's answer is not Diagnostics IPC");
	if (received->size < IPC_HEADER_SIZE + header.payload_size)
		return 0;
	struct cursor payload = cursor_over(received->bytes + IPC_HEADER_SIZE, header.payload_size);
	if (header.command != IPC_OK) {
		_cleanup_(buffer_deinit) struct buffer cause = { 0 };
		ipc_read_error(payload, &cause);
		return problem_fail(
			problem, -EREMOTEIO,
			"the app refused to be traced: %s; reload its page and try again",
			buffer_string(&cause));
	}
	line->session_id = cursor_u64(&payload);
	line->has_replied = true;
	buffer_drop_front(received, IPC_HEADER_SIZE + header.payload_size);
	return 0;
}

static int take_names(struct app *app, struct line *line, struct problem *problem)
{
	int r = rewriter_feed_names(app->rewriter, line->received.bytes,
				    TAKE(line->received.size, 0), problem);
	if (r <= 0)
		return r;
	close_line(line);
	app->has_names |= rewriter_has_all_names(app->rewriter) || app->stopped_ns ||
			  app->n_rundowns == APP_MAX_RUNDOWNS ||
			  clock_now() > app->started_ns + APP_RUNDOWN_SECONDS * NS_PER_SECOND;
	return 0;
}

static int take_samples(struct app *app, struct line *line, struct problem *problem)
{
	app->started_ns = app->started_ns ?: clock_now();
	app->has_names |= line->received.size > APP_HELD_BYTES;
	if (!app->has_names)
		return 0;
	int r = rewriter_feed_samples(app->rewriter, line->received.bytes,
				      TAKE(line->received.size, 0), problem);
	app->has_ended |= r > 0;
	return MIN(r, 0);
}

/* The samples' line stays open when it has ended, because it may still hold some. */
static int end_line(struct app *app, struct line *line, int error, struct problem *problem)
{
	bool is_last = line->role == ROLE_SAMPLES;
	if (error == -EPROTO && line->role >= ROLE_READY)
		return problem_fail(
			problem, error,
			"the app broke the WebSocket protocol, or sent a message of over "
			"%d KB",
			WEBSOCKET_MESSAGE_BYTES >> 10);
	if (is_last || (line->role == ROLE_READY && !app->has_asked_for_samples))
		app->has_ended = true;
	else if (line->role == ROLE_NAMES)
		app->has_names = true;
	if (!is_last)
		close_line(line);
	return 0;
}

static int read_line(struct app *app, struct line *line, struct problem *problem)
{
	int error = websocket_receive(line->socket, &line->received), r = 0;
	if (line->received.failed)
		return problem_no_memory(problem);
	if (line->role == ROLE_STRANGER)
		r = read_advertisement(app, line, error, problem);
	else if (line->role == ROLE_READY && line->received.size > 0)
		error = -EPROTO;
	else if (line->role != ROLE_READY && !line->has_replied)
		r = read_reply(line, problem);
	if (r == 0 && line->has_replied) {
		if (line->role == ROLE_REPLY)
			close_line(line);
		else
			r = line->role == ROLE_NAMES ? take_names(app, line, problem)
						     : take_samples(app, line, problem);
	}
	return r == 0 && error ? end_line(app, line, error, problem) : r;
}

static void write_collect(struct buffer *out, enum role role)
{
	static char runtime[] = PROVIDER_RUNTIME, sampler[] = PROVIDER_SAMPLER, nothing[] = "";
	struct provider providers[] = {
		{ runtime, RUNTIME_KEYWORDS_LOADER_AND_JIT, PROVIDER_VERBOSE,
		  .arguments = nothing },
		{ sampler, 0, PROVIDER_INFORMATIONAL, .arguments = nothing },
	};
	const struct ipc_collect collect = {
		.buffer_mb = APP_BUFFER_MB,
		.rundown_keywords = role == ROLE_NAMES ? IPC_DEFAULT_RUNDOWN : 0,
		.providers = { providers, .count = role == ROLE_NAMES ? 1 : 2 },
	};
	ipc_write_collect(out, IPC_COLLECT_TRACING_2, &collect);
}

static enum role write_stop(struct buffer *out, struct line *session)
{
	if (!session || !session->has_replied || TAKE(session->is_stopping, true))
		return ROLE_READY;
	ipc_write_u64(out, IPC_STOP_TRACING, session->session_id);
	return ROLE_REPLY;
}

/* Returns the role of the line that the command goes to; ROLE_READY if there is none for now. */
static enum role write_command(struct app *app, struct buffer *out)
{
	struct line *names = find_line(app, ROLE_NAMES);
	if (!TAKE(app->has_asked_for_samples, true)) {
		write_collect(out, ROLE_SAMPLES);
		return ROLE_SAMPLES;
	}
	/* As on any diagnostic port, a runtime may be waiting for this before it runs the app. */
	if (!TAKE(app->has_resumed, true)) {
		ipc_write_empty(out, IPC_RESUME_RUNTIME);
		return ROLE_REPLY;
	}
	if (names)
		return write_stop(out, names);
	if (!app->has_names) {
		app->n_rundowns++;
		write_collect(out, ROLE_NAMES);
		return ROLE_NAMES;
	}
	return app->stopped_ns ? write_stop(out, find_line(app, ROLE_SAMPLES)) : ROLE_READY;
}

int app_run(struct app *app, struct problem *problem)
{
	websocket_server_run(app->server);
	for (struct line *line = app->lines; line < app->lines + APP_MAX_SOCKETS; line++) {
		int r = line->role ? read_line(app, line, problem) : 0;
		if (r < 0)
			return r;
	}
	_cleanup_(buffer_deinit) struct buffer command = { 0 };
	struct line *ready = find_line(app, ROLE_READY);
	if (ready && (ready->role = write_command(app, &command)) != ROLE_READY)
		websocket_send(ready->socket, &command);
	return !app->has_ended;
}

int app_finish(struct app *app, const char *notice, struct problem *problem)
{
	struct line *line = find_line(app, ROLE_SAMPLES);
	app->has_names = true;
	int r = line && line->has_replied && line->received.size > 0
			? take_samples(app, line, problem)
			: 0;
	uint64_t length_ns = (app->stopped_ns ?: clock_now()) - app->started_ns;
	if (app->rewriter &&
	    rewriter_finish(app->rewriter, length_ns, r < 0 ? APP_FAILED_NOTICE : notice))
		return app->output->failed ? problem_no_memory(problem) : r;
	return r
		       ?: problem_fail(
				  problem, -ECONNRESET,
				  "the app sent no trace; load its page again, and keep it open");
}
