#include "daemon/server/endpoint.h"

#include "base/log.h"
#include "base/timer.h"
#include "daemon/server/runtime_dir.h"

#include <inttypes.h>
#include <sys/random.h>

#define RETRY_NS NS_PER_SECOND

void endpoint_withdraw(struct endpoint *endpoint)
{
	timer_stop(endpoint->retry);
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
	r = listener_new(&endpoint->listener, endpoint->server->event, r, endpoint->on_accept,
			 endpoint);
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
	endpoint_withdraw(endpoint);
	return r;
}

static int on_retry(sd_event_source *source, uint64_t now_us, void *userdata)
{
	return endpoint_publish(userdata);
}

int endpoint_publish(struct endpoint *endpoint)
{
	int r = publish(endpoint);
	if (r == 0)
		return 0;
	log_warning("cannot make a socket for pid %d in %s: %s; trying again in a second",
		    endpoint_pid(endpoint), runtime_dir_path(endpoint->server->folder),
		    strerror(-r));
	return timer_start(endpoint->server->event, &endpoint->retry, RETRY_NS, on_retry, endpoint);
}

static void release_target(void *target)
{
	target_unref(target);
}

DEFINE_CLEANUP(struct endpoint *, endpoint_unref)

int endpoint_open(struct server *server, struct target *target, listener_accept *on_accept)
{
	const struct target_status *status = target_status(target);
	_cleanup_(endpoint_unrefp) struct endpoint *endpoint = malloc(sizeof(*endpoint));
	if (!endpoint)
		return -ENOMEM;
	*endpoint = (struct endpoint){
		.server = server, .target = target, .n_references = 1, .on_accept = on_accept
	};
	endpoint->runtime = eventpipe_client_new(
		&(struct eventpipe_client){ &server->eventpipe, target_process(target),
					    &status->process, release_target, .owner = target });
	if (!endpoint->runtime)
		return -ENOMEM;
	target_ref(target);
	if (getrandom(endpoint->cookie, sizeof(endpoint->cookie), 0) < 0)
		return -errno;
	if (map_put_pointer(&server->endpoints, status->id, endpoint) < 0)
		return -ENOMEM;
	snprintf(endpoint->socket_name, sizeof(endpoint->socket_name),
		 "dotnet-diagnostic-%d-%" PRIu64 "-socket", status->process.pid,
		 status->process.start_ticks);
	snprintf(endpoint->link_name, sizeof(endpoint->link_name), "%d.sock", status->process.pid);
	return endpoint_publish(TAKE_PTR(endpoint));
}

void endpoint_close(struct endpoint *endpoint)
{
	map_remove(&endpoint->server->endpoints, target_status(endpoint->target)->id);
	endpoint->retry = sd_event_source_disable_unref(endpoint->retry);
	endpoint_withdraw(endpoint);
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
	if (endpoint->runtime)
		eventpipe_client_unref(endpoint->runtime);
	free(endpoint);
}
