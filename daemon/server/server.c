#include "daemon/server/server.h"

#include "base/log.h"
#include "base/timer.h"
#include "daemon/eventpipe/forward.h"
#include "daemon/server/dump.h"
#include "daemon/server/reverse.h"
#include "daemon/server/runtime_dir.h"
#include "daemon/server/session.h"
#include "daemon/server/sockets.h"
#include "daemon/server/throttle.h"

/* Streams that are still open after this long are cut, which leaves time to send their ends. */
#define SHUTDOWN_CUT_NS (SERVER_SHUTDOWN_NS - NS_PER_SECOND)

int server_new(struct server **out, sd_event *event, struct workers *workers, struct ledger *ledger,
	       const char *runtime_dir)
{
	_cleanup_(server_freep) struct server *server = calloc(1, sizeof(*server));
	if (!server)
		return log_failure(-ENOMEM, "out of memory");
	server->event = event;
	server->workers = workers;
	server->ledger = ledger;
	server->eventpipe = (struct eventpipe){ .event = event, .workers = workers };
	server->settings = SERVER_DEFAULT_SETTINGS;
	server->start_unix_ns = clock_read(CLOCK_REALTIME);
	TAILQ_INIT(&server->connections);

	int r = sockets_open(server, runtime_dir);
	if (r < 0)
		return r;
	*out = TAKE_PTR(server);
	return 0;
}

static void stop_listening(struct server *server)
{
	server->shutting_down = true;
	reverse_configure(server);
	sockets_close(server);
}

void server_free(struct server *server)
{
	if (!server)
		return;
	stop_listening(server);
	server->eventpipe.workers = NULL;
	while (!TAILQ_EMPTY(&server->connections))
		connection_free(TAILQ_FIRST(&server->connections));
	forward_free_all(&server->eventpipe);
	throttle_free_all(server);
	sd_event_source_disable_unref(server->shutdown_timer);
	map_deinit(&server->endpoints);
	map_deinit(&server->users);
	runtime_dir_free(server->folder);
	free(server);
}

void server_set_sources(struct server *server, struct profiler *profiler, struct recorder *recorder)
{
	server->profiler = profiler;
	server->recorder = recorder;
	server->start_ns = clock_now();
	cpu_meter_tick(&server->cpu_meter);
}

void server_note_turn(struct server *server)
{
	cpu_meter_tick(&server->cpu_meter);
}

void server_configure(struct server *server, const struct server_settings *settings)
{
	server->settings = *settings;
	reverse_configure(server);
}

void server_target_ready(struct server *server, struct target *target)
{
	if (server->shutting_down)
		return;
	int r = sockets_add_target(server, target);
	if (r < 0)
		log_error("pid %d gets no socket: %s", target_status(target)->process.pid,
			  strerror(-r));
	reverse_target_ready(server);
}

void server_target_gone(struct server *server, struct target *target)
{
	struct endpoint *endpoint = endpoint_find(server, target);
	if (!endpoint)
		return;
	reverse_target_gone(endpoint);
	endpoint_close(endpoint);
}

static int cut_streams(sd_event_source *source, uint64_t now_us, void *userdata)
{
	session_cut_all(userdata);
	dump_cut_all(userdata);
	return 0;
}

void server_shut_down(struct server *server)
{
	stop_listening(server);
	session_stop_all(server);
	if (timer_start(server->event, &server->shutdown_timer, SHUTDOWN_CUT_NS, cut_streams,
			server) < 0)
		cut_streams(NULL, 0, server);
	server->shutdown_end_ns = clock_now() + SERVER_SHUTDOWN_NS;
}

bool server_finished(const struct server *server)
{
	if (clock_now() > server->shutdown_end_ns)
		return true;
	const struct connection *connection;
	TAILQ_FOREACH(connection, &server->connections, link)
		if (!connection->receiving)
			return false;
	return LIST_EMPTY(&server->eventpipe.forwards);
}
