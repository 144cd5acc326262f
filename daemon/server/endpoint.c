#include "daemon/server/endpoint.h"

#include "base/log.h"
#include "base/timer.h"
#include "daemon/server/listener.h"
#include "daemon/server/runtime_dir.h"

#include <inttypes.h>

#define RETRY_NS NS_PER_SECOND

static void withdraw(struct endpoint *endpoint)
{
	if (!endpoint->listener)
		return;
	runtime_dir_remove(endpoint->server->folder, endpoint->link_name);
	runtime_dir_remove(endpoint->server->folder, endpoint->socket_name);
	listener_free(TAKE_PTR(endpoint->listener));
}

static int publish_name(struct runtime_dir *folder, const char *name)
{
	int r = runtime_dir_publish(folder, name);
	if (r == -EEXIST)
		log_warning(
			"%s/%s is not this daemon's and is left as it is; remove it, or give the "
			"daemon a --runtime-dir of its own",
			runtime_dir_path(folder), name);
	return r;
}

static int publish(struct endpoint *endpoint)
{
	struct runtime_dir *folder = endpoint->server->folder;
	int r = runtime_dir_make_socket(folder, endpoint->socket_name);
	if (r < 0)
		return r;
	r = listener_new(&endpoint->listener, endpoint->server, r, endpoint);
	if (r < 0) {
		runtime_dir_remove(folder, endpoint->socket_name);
		return r;
	}
	r = publish_name(folder, endpoint->socket_name);
	/* A runtime whose TMPDIR is this folder has taken the name, so a link would lead to it. */
	if (r == -EEXIST)
		r = runtime_dir_make_alias(folder, endpoint->link_name, endpoint->socket_name);
	else if (r == 0)
		r = runtime_dir_make_link(folder, endpoint->link_name, endpoint->socket_name);
	if (r == 0)
		r = publish_name(folder, endpoint->link_name);
	if (r == 0 || r == -EEXIST)
		return 0;
	withdraw(endpoint);
	return r;
}

static int try_publish(sd_event_source *source, uint64_t now_us, void *userdata)
{
	struct endpoint *endpoint = userdata;
	int r = publish(endpoint);
	if (r == 0)
		return 0;
	log_warning("cannot make a socket for pid %d in %s: %s; trying again in a second",
		    endpoint_pid(endpoint), runtime_dir_path(endpoint->server->folder),
		    strerror(-r));
	return timer_start(endpoint->server->event, &endpoint->retry, RETRY_NS, try_publish,
			   endpoint);
}

int endpoint_open(struct server *server, struct target *target)
{
	const struct target_status *status = target_status(target);
	_cleanup_free_ struct endpoint *endpoint = calloc(1, sizeof(*endpoint));
	if (!endpoint || map_put_pointer(&server->endpoints, status->id, endpoint) < 0)
		return -ENOMEM;
	endpoint->server = server;
	endpoint->target = target_ref(target);
	endpoint->n_references = 1;
	TAILQ_INIT(&endpoint->waiting_calls);
	arc4random_buf(endpoint->cookie, sizeof(endpoint->cookie));
	snprintf(endpoint->socket_name, sizeof(endpoint->socket_name),
		 "dotnet-diagnostic-%d-%" PRIu64 "-socket", status->process.pid,
		 status->process.start_ticks);
	snprintf(endpoint->link_name, sizeof(endpoint->link_name), "%d.sock", status->process.pid);
	return try_publish(NULL, 0, TAKE_PTR(endpoint));
}

void endpoint_close(struct endpoint *endpoint)
{
	map_remove(&endpoint->server->endpoints, target_status(endpoint->target)->id);
	endpoint->retry = sd_event_source_disable_unref(endpoint->retry);
	withdraw(endpoint);
	endpoint_unref(endpoint);
}

struct endpoint *endpoint_find(const struct server *server, const struct target *target)
{
	return map_get_pointer(&server->endpoints, target_status(target)->id);
}

struct endpoint *endpoint_ref(struct endpoint *endpoint)
{
	if (endpoint)
		endpoint->n_references++;
	return endpoint;
}

void endpoint_unref(struct endpoint *endpoint)
{
	if (!endpoint || --endpoint->n_references > 0)
		return;
	target_unref(endpoint->target);
	free(endpoint);
}
