#include "daemon/server/listing.h"

#include "base/hash.h"
#include "daemon/recorder/recorder.h"
#include "daemon/server/endpoint.h"
#include "daemon/server/json.h"
#include "daemon/server/runtime_dir.h"
#include "daemon/server/session.h"

#include <math.h>

struct listing {
	const struct server *server;
	const struct peer *peer;
	json_t *entries;
	struct map by_process; /* borrowed from `entries` */
};

static json_t *add_entry(struct listing *listing, uint64_t key, const struct process_info *process,
			 const struct runtime_info *runtime)
{
	json_t *entry = JSON_OBJECT(
		{ "pid", json_integer(process->pid) },
		{ "start_ticks", json_integer(process->start_ticks) },
		{ "name", json_text(process->name) }, { "uid", json_integer(process->uid) },
		{ "state", json_string("exited") }, { "reason", json_text(runtime->reason) },
		{ "inner_pid", json_nonzero(process->inner_pid) },
		{ "command_line", json_text(process->command_line) },
		{ "cgroup", json_text(process->cgroup) }, { "unit", json_text(process->unit) },
		{ "container_id", json_text(process->container_id) },
		{ "pod_id", json_text(process->pod_id) },
		{ "pod_name", json_text(process->pod_name) },
		{ "pod_namespace", json_text(process->pod_namespace) },
		{ "runtime", JSON_OBJECT({ "name", json_text(runtime->name) },
					 { "version", json_text(runtime->version) },
					 { "identifier", json_text(runtime->identifier) }) },
		{ "socket", json_null() }, { "interval_ns", json_null() },
		{ "sessions", json_integer(0) }, { "counters", json_null() },
		{ "metrics", json_null() }, { "sampled_by", json_null() },
		{ "history", json_null() }, { "exit", json_null() });
	if (json_array_append_new(listing->entries, entry) < 0 ||
	    map_put_pointer(&listing->by_process, key, entry) < 0)
		return NULL;
	return entry;
}

/* `boot_id` is empty for this boot. */
static uint64_t key_of(const struct process_info *process, const char *boot_id)
{
	return hash_string(hash_mix(hash_mix(0, (uint64_t)process->pid), process->start_ticks),
			   boot_id);
}

static json_t *socket_of(const struct server *server, const struct target *target)
{
	const struct endpoint *endpoint = endpoint_find(server, target);
	_cleanup_(buffer_deinit) struct buffer path = { 0 };
	if (endpoint && endpoint->listener)
		buffer_printf(&path, "%s/%s", runtime_dir_path(server->folder),
			      endpoint->link_name);
	return json_text(buffer_string(&path));
}

static json_t *count_sessions(const struct server *server, const struct target *target)
{
	json_int_t count = 0;
	for (struct session *session = NULL; (session = session_next(server, session));) {
		struct session_status status;
		session_read_status(session, &status);
		count += status.target == target;
	}
	return json_integer(count);
}

static int add_target(struct listing *listing, const struct target *target)
{
	const struct server *server = listing->server;
	const struct target_status *status = target_status(target);
	struct process_info process;
	if (access_to_target(listing->peer, target, &server->settings, &process) == ACCESS_NONE)
		return 0;
	return json_object_update_new(
		add_entry(listing, key_of(&process, ""), &process, &status->runtime),
		JSON_OBJECT({ "state", json_string(target_state_name(status->state)) },
			    { "socket", socket_of(server, target) },
			    { "interval_ns", json_nonzero(status->interval_ns) },
			    { "sessions", count_sessions(server, target) },
			    { "counters", json_counters(&status->counters) },
			    { "metrics", json_metrics(&status->causes.metrics) },
			    { "sampled_by", json_samplers(&status->causes) }));
}

/* A process that called exec has several histories, and is listed once. */
static int add_history(struct listing *listing, const struct history_info *info)
{
	if (access_decide(listing->peer, &info->process, &listing->server->settings) == ACCESS_NONE)
		return 0;
	uint64_t key = key_of(&info->process, info->this_boot ? "" : info->boot_id);
	json_t *entry = map_get_pointer(&listing->by_process, key)
				?: add_entry(listing, key, &info->process, &info->runtime);
	if (info->has_ending &&
	    json_object_set_new(entry, "exit", json_ending(info->ending, info->last_unix_ns)) < 0)
		return -ENOMEM;
	double oldest = INFINITY, newest = 0;
	json_int_t bytes = 0;
	json_unpack(json_object_get(entry, "history"), "{s:F, s:F, s:I}", "oldest_time", &oldest,
		    "newest_time", &newest, "bytes", &bytes);
	oldest = MIN(oldest, (double)info->first_unix_ns / NS_PER_SECOND);
	newest = MAX(newest, (double)info->last_unix_ns / NS_PER_SECOND);
	return json_object_set_new(
		entry, "history",
		JSON_OBJECT({ "oldest_time", json_real(oldest) },
			    { "newest_time", json_real(newest) },
			    { "bytes", json_integer(bytes + info->disk_bytes) }));
}

json_t *listing_make(const struct server *server, const struct peer *peer)
{
	struct listing listing = { .server = server, .peer = peer, .entries = json_array() };
	int r = 0;
	for (struct target *target = NULL;
	     r == 0 && (target = profiler_next_target(server->profiler, target));)
		r = add_target(&listing, target);
	struct history_info info;
	for (size_t position = 0;
	     r == 0 && recorder_next_history(server->recorder, &position, &info);)
		r = add_history(&listing, &info);
	map_deinit(&listing.by_process);
	if (r < 0)
		json_decref(TAKE_PTR(listing.entries));
	return JSON_OBJECT({ "targets", listing.entries },
			   { "history_loading", json_boolean(!recorder_loaded(server->recorder)) });
}
