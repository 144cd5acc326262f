#include "daemon/server/sockets.h"

#include "base/log.h"
#include "base/timer.h"
#include "daemon/server/request.h"
#include "daemon/server/runtime_dir.h"
#include "proto/control.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

/* Long enough for an `rm -r` to finish, which would fail if the folder filled up again. */
#define REPAIR_DELAY_NS (250 * NS_PER_MS)
#define REPAIR_RETRY_NS NS_PER_SECOND

struct sockets {
	struct listener *activated; /* the control socket from systemd, or NULL */
	struct listener *control;   /* the daemon's own, unless systemd's has the name */
	sd_event_source *watch, *repair_timer;
	int repair_error; /* of the last attempt */
};

static void on_control_client(void *server, int fd)
{
	request_await(server, fd, NULL);
}

static void on_target_client(void *userdata, int fd)
{
	struct endpoint *endpoint = userdata;
	request_await(endpoint->server, fd, endpoint);
}

static int listen_on_activated_socket(struct server *server, int count)
{
	int fd = SD_LISTEN_FDS_START;
	if (count > 1 || sd_is_socket_unix(fd, SOCK_STREAM, 1, NULL, 0) <= 0)
		return log_failure(-EINVAL,
				   "systemd passed something other than one listening Unix socket; "
				   "give the socket unit one ListenStream= path and Accept=no");
	int r = fcntl(fd, F_SETFL, O_NONBLOCK) < 0
			? -errno
			: listener_new(&server->sockets->activated, server->event, fd,
				       on_control_client, server);
	return r < 0 ? log_failure(r, "cannot use systemd's socket: %s", strerror(-r)) : 0;
}

static int listen_on_control_socket(struct server *server)
{
	struct sockets *sockets = server->sockets;
	if (sockets->activated && runtime_dir_has(server->folder, CONTROL_SOCKET_NAME))
		return 0;
	_cleanup_close_ int fd = runtime_dir_make_socket(server->folder, CONTROL_SOCKET_NAME);
	int r = fd < 0 ? fd : runtime_dir_publish(server->folder, CONTROL_SOCKET_NAME);
	if (r < 0)
		return r;
	return listener_new(&sockets->control, server->event, TAKE_FD(fd), on_control_client,
			    server);
}

static int on_removal(sd_event_source *source, const struct inotify_event *event, void *userdata)
{
	struct server *server = userdata;
	/* An event without a name is about the folder itself, or says that events were lost. */
	if (event->len == 0 || runtime_dir_misses(server->folder, event->name) ||
	    strcmp(event->name, CONTROL_SOCKET_NAME) == 0)
		timer_set_at_most(server->sockets->repair_timer, REPAIR_DELAY_NS);
	return 0;
}

static void watch_folder(struct server *server)
{
	const char *path = runtime_dir_path(server->folder);
	int r = sd_event_add_inotify(server->event, &server->sockets->watch, path,
				     IN_DELETE | IN_MOVED_FROM | IN_MOVE_SELF, on_removal, server);
	if (r < 0)
		log_warning("cannot watch %s: %s; if it is deleted, restart the daemon, or raise "
			    "the limits in fs.inotify",
			    path, strerror(-r));
}

static void stop_own_sockets(struct server *server)
{
	struct sockets *sockets = server->sockets;
	sockets->watch = sd_event_source_disable_unref(sockets->watch);
	MAP_FOREACH(entry, &server->endpoints)
		endpoint_withdraw(entry->pointer);
	runtime_dir_remove(server->folder, CONTROL_SOCKET_NAME);
	listener_free(TAKE_PTR(sockets->control));
}

static void handle_failed_repair(struct server *server, int error)
{
	struct sockets *sockets = server->sockets;
	const char *path = runtime_dir_path(server->folder);
	/* The unit may write only in its own folder, which systemd makes at each start. */
	if (sockets->activated && (error == -EROFS || error == -EACCES)) {
		log_error("%s was deleted, and cannot be made again: %s; stopping, so that systemd "
			  "starts the daemon afresh",
			  path, strerror(-error));
		kill(getpid(), SIGTERM);
		return;
	}
	if (TAKE(sockets->repair_error, error) != error)
		log_error("no client can reach the daemon, as its sockets in %s were deleted and "
			  "cannot be made again: %s; trying every second",
			  path,
			  error == -EWOULDBLOCK ? "another nettraced has the folder"
						: strerror(-error));
	timer_set(sockets->repair_timer, REPAIR_RETRY_NS);
}

static int repair(sd_event_source *source, uint64_t now_us, void *userdata)
{
	struct server *server = userdata;
	stop_own_sockets(server);
	int r = runtime_dir_reopen(server->folder);
	if (r >= 0) {
		watch_folder(server);
		r = listen_on_control_socket(server);
	}
	if (r < 0) {
		handle_failed_repair(server, r);
		return 0;
	}
	server->sockets->repair_error = 0;
	MAP_FOREACH(entry, &server->endpoints)
		endpoint_publish(entry->pointer);
	log_warning("sockets in %s were deleted, and have been made again",
		    runtime_dir_path(server->folder));
	return 0;
}

int sockets_open(struct server *server, const char *runtime_dir)
{
	int r = runtime_dir_open(&server->folder, runtime_dir);
	if (r < 0)
		return r;
	server->sockets = calloc(1, sizeof(*server->sockets));
	if (!server->sockets ||
	    timer_new(server->event, &server->sockets->repair_timer, NS_PER_MS, repair, server) < 0)
		return log_failure(-ENOMEM, "out of memory");
	int n_activated = sd_listen_fds(false);
	r = n_activated > 0 ? listen_on_activated_socket(server, n_activated) : 0;
	if (r < 0)
		return r;

	watch_folder(server);
	const char *path = runtime_dir_path(server->folder);
	r = listen_on_control_socket(server);
	if (r == -EEXIST)
		return log_failure(r,
				   "%s/" CONTROL_SOCKET_NAME
				   " exists and is not this daemon's; stop "
				   "nettraced.socket and remove it, or give another --runtime-dir",
				   path);
	if (r < 0)
		return log_failure(r,
				   "cannot listen on %s/" CONTROL_SOCKET_NAME ": %s; give "
				   "--runtime-dir a folder on a local file system",
				   path, strerror(-r));
	return 0;
}

void sockets_close(struct server *server)
{
	if (!server->sockets)
		return;
	stop_own_sockets(server);
	for (struct map_entry *entry; (entry = map_entry_from(&server->endpoints, 0));)
		endpoint_close(entry->pointer);
	listener_free(server->sockets->activated);
	sd_event_source_disable_unref(server->sockets->repair_timer);
	free(TAKE_PTR(server->sockets));
}

int sockets_add_target(struct server *server, struct target *target)
{
	return endpoint_open(server, target, on_target_client);
}
