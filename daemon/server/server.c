#include "base/log.h"
#include "base/timer.h"
#include "daemon/server/dump.h"
#include "daemon/server/forward.h"
#include "daemon/server/listener.h"
#include "daemon/server/reverse.h"
#include "daemon/server/runtime_dir.h"
#include "daemon/server/session.h"
#include "proto/control.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#define SHUTDOWN_POLL_NS (10 * NS_PER_MS)
/* Streams that are still open then are cut, which leaves time to send their ends. */
#define SHUTDOWN_CUT_NS (SERVER_SHUTDOWN_NS - NS_PER_SECOND)

static int take_activated_socket(int count)
{
	int fd = SD_LISTEN_FDS_START;
	if (count > 1 || sd_is_socket_unix(fd, SOCK_STREAM, 1, NULL, 0) <= 0)
		return log_failure(-EINVAL,
				   "systemd passed something other than one listening Unix socket; "
				   "give the socket unit one ListenStream= path and Accept=no");
	if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
		return log_failure(-errno, "cannot use systemd's socket: %s", strerror(errno));
	return fd;
}

static int make_control_socket(struct runtime_dir *folder)
{
	_cleanup_close_ int fd = runtime_dir_make_socket(folder, CONTROL_SOCKET_NAME);
	int r = fd < 0 ? fd : runtime_dir_publish(folder, CONTROL_SOCKET_NAME);
	if (r == -EEXIST)
		return log_failure(r,
				   "%s/" CONTROL_SOCKET_NAME
				   " exists and is not this daemon's; stop "
				   "nettraced.socket and remove it, or give another --runtime-dir",
				   runtime_dir_path(folder));
	if (r < 0)
		return log_failure(r,
				   "cannot listen on %s/" CONTROL_SOCKET_NAME ": %s; give "
				   "--runtime-dir a folder on a local file system",
				   runtime_dir_path(folder), strerror(-r));
	return TAKE_FD(fd);
}

int server_new(struct server **out, sd_event *event, struct workers *workers,
	       const char *runtime_dir)
{
	_cleanup_(server_freep) struct server *server = calloc(1, sizeof(*server));
	if (!server)
		return log_failure(-ENOMEM, "out of memory");
	server->event = event;
	server->workers = workers;
	server->settings = SERVER_DEFAULT_SETTINGS;
	server->start_unix_ns = clock_read(CLOCK_REALTIME);
	TAILQ_INIT(&server->connections);

	int r = runtime_dir_open(&server->folder, runtime_dir);
	if (r < 0)
		return r;
	int n_activated = sd_listen_fds(false);
	r = n_activated > 0 ? take_activated_socket(n_activated)
			    : make_control_socket(server->folder);
	if (r < 0)
		return r;
	r = listener_new(&server->control, server, r, NULL);
	if (r < 0)
		return log_failure(r, "cannot serve " CONTROL_SOCKET_NAME ": %s", strerror(-r));
	*out = TAKE_PTR(server);
	return 0;
}

/* A socket that is systemd's stays, and holds its clients for the next daemon. */
static void stop_listening(struct server *server)
{
	server->shutting_down = true;
	reverse_configure(server);
	for (struct map_entry *entry; (entry = map_entry_from(&server->endpoints, 0));)
		endpoint_close(entry->pointer);
	if (server->folder)
		runtime_dir_remove(server->folder, CONTROL_SOCKET_NAME);
	listener_free(TAKE_PTR(server->control));
}

void server_free(struct server *server)
{
	if (!server)
		return;
	stop_listening(server);
	server->workers = NULL;
	while (!TAILQ_EMPTY(&server->connections))
		connection_free(TAILQ_FIRST(&server->connections));
	forward_free_all(server);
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
	if (endpoint_open(server, target) < 0)
		log_error("out of memory: pid %d gets no socket",
			  target_status(target)->process.pid);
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

static bool owes_nothing(const struct server *server)
{
	const struct connection *connection;
	TAILQ_FOREACH(connection, &server->connections, link)
		if (!connection->receiving)
			return false;
	return LIST_EMPTY(&server->forwards);
}

static int poll_shutdown(sd_event_source *source, uint64_t now_us, void *userdata)
{
	struct server *server = userdata;
	uint64_t elapsed_ns = clock_now() - server->shutdown_start_ns;
	if (elapsed_ns > SHUTDOWN_CUT_NS) {
		session_cut_all(server);
		dump_cut_all(server);
	}
	if (owes_nothing(server) || elapsed_ns > SERVER_SHUTDOWN_NS)
		server->shutdown_done(server->shutdown_userdata);
	else
		timer_start(server->event, &server->shutdown_timer, SHUTDOWN_POLL_NS, poll_shutdown,
			    server);
	return 0;
}

void server_shut_down(struct server *server, void (*done)(void *userdata), void *userdata)
{
	if (server->shutting_down)
		return;
	server->shutdown_start_ns = clock_now();
	server->shutdown_done = done;
	server->shutdown_userdata = userdata;
	stop_listening(server);
	session_stop_all(server);
	if (timer_start(server->event, &server->shutdown_timer, 0, poll_shutdown, server) < 0)
		done(userdata);
}
