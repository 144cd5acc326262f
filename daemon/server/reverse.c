#include "daemon/server/reverse.h"

#include "base/log.h"
#include "base/timer.h"
#include "daemon/server/request.h"

#include <sys/socket.h>
#include <sys/un.h>

#define RETRY_NS (250 * NS_PER_MS)
/* Another user may take over a collector's path, so its credentials are read again this often. */
#define RECHECK_NS (10 * NS_PER_SECOND)

struct collector {
	struct server *server;
	char *path;
	struct map spares; /* by target id */
	sd_event_source *timer;
	struct peer peer;
	uint64_t peer_until_ns; /* until then, `peer` is assumed to be the listener */
	int last_error;

	/* Resolving a path can block, so a worker connects. */
	struct job job;
	bool connecting, retired;
	int connected; /* a descriptor or a negative errno */
	LIST_ENTRY(collector) link;
};

struct spare {
	struct collector *collector;
	struct connection *connection;
	uint64_t target_id;
};

static int on_timer(sd_event_source *source, uint64_t now_us, void *userdata);

static void check_again(struct collector *collector, uint64_t delay_ns)
{
	timer_start(collector->server->event, &collector->timer, delay_ns, on_timer, collector);
}

static struct collector *spare_free(struct spare *spare)
{
	struct collector *collector = spare->collector;
	map_remove(&collector->spares, spare->target_id);
	free(spare);
	return collector;
}

static void on_request(void *userdata, struct connection *connection)
{
	check_again(spare_free(userdata), 0);
	request_adopt(connection);
}

static void on_closed(void *userdata)
{
	struct collector *collector = spare_free(userdata);
	collector->peer_until_ns = 0;
	check_again(collector, RETRY_NS);
}

static const struct connection_handler handler = { .request = on_request, .closed = on_closed };

/* `peer` is NULL for a listener that is not known yet. */
static struct endpoint *next_to_advertise(const struct collector *collector,
					  const struct peer *peer)
{
	const struct server *server = collector->server;
	MAP_FOREACH(entry, &server->endpoints) {
		struct endpoint *endpoint = entry->pointer;
		struct process_info process;
		if (map_get(&collector->spares, entry->key))
			continue;
		/* A collector is a .NET process too, and would mistake itself for its target. */
		if (!peer || (peer->pid != endpoint_pid(endpoint) &&
			      access_to_target(peer, endpoint->target, &server->settings,
					       &process) != ACCESS_NONE))
			return endpoint;
	}
	return NULL;
}

static int advertise(struct collector *collector, int fd)
{
	_cleanup_close_ int owned = fd;
	int r = access_read_peer(&collector->peer, fd, &collector->server->settings);
	if (r < 0)
		return r;
	collector->peer_until_ns = clock_now() + RECHECK_NS;
	struct endpoint *endpoint = next_to_advertise(collector, &collector->peer);
	if (!endpoint)
		return -EACCES;

	_cleanup_free_ struct spare *spare = malloc(sizeof(*spare));
	if (!spare)
		return -ENOMEM;
	*spare = (struct spare){ collector, .target_id = target_status(endpoint->target)->id };
	r = connection_new(&spare->connection, collector->server, TAKE_FD(owned), endpoint);
	if (r < 0)
		return r;
	struct connection *connection = spare->connection;
	if (map_put_pointer(&collector->spares, spare->target_id, spare) < 0) {
		connection_free(connection);
		return -ENOMEM;
	}
	connection_attach(connection, &handler, TAKE_PTR(spare));
	ipc_write_advertisement(&connection->output, endpoint->cookie,
				(uint64_t)endpoint_pid(endpoint));
	connection_flush(connection);
	return 0;
}

static void run_connect(struct job *job)
{
	struct collector *collector = CONTAINER_OF(job, struct collector, job);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	collector->connected = -ENAMETOOLONG;
	if (strlen(collector->path) >= sizeof(address.sun_path))
		return;
	strcpy(address.sun_path, collector->path);
	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		collector->connected = -errno;
	else
		collector->connected = TAKE_FD(fd);
}

static void log_change(struct collector *collector, int error)
{
	if (TAKE(collector->last_error, error) == error)
		return;
	if (error == 0)
		log_info("advertising targets to the collector at %s", collector->path);
	else if (error == -EACCES && collector->connected >= 0)
		log_info("the collector at %s (uid %u) may not see every target, and is told only "
			 "of "
			 "those it may; add its user to the daemon's group to change that",
			 collector->path, collector->peer.uid);
	else
		log_warning("cannot reach the collector at %s: %s; trying until it listens",
			    collector->path, strerror(-error));
}

static void collector_free(struct collector *collector)
{
	free(collector->path);
	free(collector);
}

static void on_connected(struct job *job)
{
	struct collector *collector = CONTAINER_OF(job, struct collector, job);
	collector->connecting = false;
	if (collector->retired) {
		closep(&collector->connected);
		return collector_free(collector);
	}
	int r = collector->connected < 0 ? collector->connected
					 : advertise(collector, collector->connected);
	if (r != -EAGAIN)
		log_change(collector, r);
	check_again(collector, r < 0 ? RETRY_NS : 0);
}

static int on_timer(sd_event_source *source, uint64_t now_us, void *userdata)
{
	struct collector *collector = userdata;
	if (collector->connecting)
		return 0;
	/* While it holds a spare connection, the listener is still the same. */
	bool known = collector->spares.count > 0 || clock_now() < collector->peer_until_ns;
	if (next_to_advertise(collector, known ? &collector->peer : NULL)) {
		collector->connecting = true;
		workers_submit(collector->server->workers, &collector->job);
	} else if (next_to_advertise(collector, NULL)) {
		check_again(collector, RECHECK_NS);
	}
	return 0;
}

static void close_spares(struct collector *collector)
{
	for (struct map_entry *entry; (entry = map_entry_from(&collector->spares, 0));)
		connection_free(((struct spare *)entry->pointer)->connection);
}

static void retire(struct collector *collector)
{
	close_spares(collector);
	map_deinit(&collector->spares);
	sd_event_source_disable_unref(collector->timer);
	LIST_REMOVE(collector, link);
	collector->retired = true;
	if (!collector->connecting)
		collector_free(collector);
}

static void add_collector(struct server *server, const char *path)
{
	struct collector *collector;
	LIST_FOREACH(collector, &server->collectors, link)
		if (strcmp(collector->path, path) == 0)
			return;
	collector = calloc(1, sizeof(*collector));
	if (!collector || !(collector->path = strdup(path))) {
		free(collector);
		log_error("out of memory: nothing is advertised to %s", path);
		return;
	}
	collector->server = server;
	collector->last_error = -ENOTCONN;
	collector->job = (struct job){ .run = run_connect, .done = on_connected };
	LIST_INSERT_HEAD(&server->collectors, collector, link);
}

static bool is_wanted(const struct collector *collector)
{
	const struct server *server = collector->server;
	for (size_t i = 0; !server->shutting_down && i < server->settings.n_connect_paths; i++)
		if (strcmp(server->settings.connect_paths[i], collector->path) == 0)
			return true;
	return false;
}

/* The configured group may have changed, and with it what the listener may see. */
static void review_peer(struct collector *collector)
{
	const struct map_entry *entry = map_entry_from(&collector->spares, 0);
	bool was_in_group = collector->peer.in_group;
	if (entry)
		access_read_peer(&collector->peer, ((struct spare *)entry->pointer)->connection->fd,
				 &collector->server->settings);
	if (was_in_group && !collector->peer.in_group)
		close_spares(collector);
	collector->peer_until_ns = 0;
	check_again(collector, 0);
}

void reverse_configure(struct server *server)
{
	for (size_t i = 0; !server->shutting_down && i < server->settings.n_connect_paths; i++)
		add_collector(server, server->settings.connect_paths[i]);
	for (struct collector *collector = LIST_FIRST(&server->collectors), *next; collector;
	     collector = next) {
		next = LIST_NEXT(collector, link);
		if (is_wanted(collector))
			review_peer(collector);
		else
			retire(collector);
	}
}

void reverse_target_ready(struct server *server)
{
	struct collector *collector;
	LIST_FOREACH(collector, &server->collectors, link)
		check_again(collector, 0);
}

void reverse_target_gone(struct endpoint *endpoint)
{
	struct collector *collector;
	LIST_FOREACH(collector, &endpoint->server->collectors, link) {
		struct spare *spare =
			map_get_pointer(&collector->spares, target_status(endpoint->target)->id);
		if (spare)
			connection_free(spare->connection);
	}
}
