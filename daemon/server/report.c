#include "daemon/server/report.h"

#include "daemon/recorder/recorder.h"
#include "daemon/server/json.h"
#include "daemon/server/listing.h"
#include "daemon/server/session.h"
#include "proto/control.h"
#include "proto/provider_sampler.h"

#include <strings.h>

static bool may_see(const struct connection *connection, const struct target *target)
{
	struct process_info process;
	return access_to_target(&connection->peer, target, &connection->server->settings,
				&process) != ACCESS_NONE;
}

/* getrusage() will not do: its peak survives exec, and so may be that of the daemon's launcher. */
static json_t *memory_status(const struct server *server, const struct profiler_status *profiler)
{
	_cleanup_(fclosep) FILE *status = fopen("/proc/self/status", "re");
	size_t resident_kb = 0, peak_kb = 0;
	for (char line[256]; status && fgets(line, sizeof(line), status);) {
		sscanf(line, "VmRSS: %zu", &resident_kb);
		sscanf(line, "VmHWM: %zu", &peak_kb);
	}
	return JSON_OBJECT(
		{ "resident_bytes", json_nonzero(resident_kb << 10) },
		{ "peak_resident_bytes", json_nonzero(peak_kb << 10) },
		{ "bpf_bytes", json_integer(profiler->bpf_bytes) },
		{ "charged_bytes", json_integer(ledger_total(server->ledger, RESOURCE_MEMORY)) },
		{ "max_bytes", json_integer(ledger_capacity(server->ledger, RESOURCE_MEMORY)) });
}

static json_t *target_counts(const struct connection *connection)
{
	unsigned counts[TARGET_UNSUPPORTED + 1] = { 0 };
	for (struct target *target = NULL;
	     (target = profiler_next_target(connection->server->profiler, target));)
		counts[target_status(target)->state] += may_see(connection, target);
	json_t *object = json_object();
	for (enum target_state state = 0; state < ARRAY_SIZE(counts); state++)
		json_object_set_new(object, target_state_name(state), json_integer(counts[state]));
	return object;
}

static json_t *capture_status(const struct profiler_status *profiler)
{
	static const char *const wait_captures[] = {
		[WAIT_CAPTURE_RESUME] = "resume",
		[WAIT_CAPTURE_SWITCH_OUT] = "switch-out",
	};
	return JSON_OBJECT({ "interval_ns", json_nonzero(profiler->timer_interval_ns) },
			   { "skip", json_integer(profiler->skip) },
			   { "cost_share", json_real(profiler->cost) ?: json_null() },
			   { "upkeep_share", json_real(profiler->upkeep) ?: json_null() },
			   { "budget_share", json_real(profiler->budget) ?: json_null() },
			   { "cpus_sampled", json_integer(profiler->n_cpus_sampled) },
			   { "cpus_unsampled", json_integer(profiler->n_cpus_unsampled) },
			   { "wait_capture", json_text(wait_captures[profiler->wait_capture]) });
}

static json_t *client_status(const struct server *server)
{
	uint64_t n_connections = 0, queued_bytes = 0;
	for (size_t pool = 0; pool < N_POOLS; pool++) {
		const uint64_t *usage = server->pools[pool];
		n_connections += usage[USAGE_CONNECTIONS] + usage[USAGE_STREAMS];
		queued_bytes += usage[USAGE_QUEUED_BYTES];
	}
	return JSON_OBJECT({ "connections", json_integer(n_connections) },
			   { "queued_bytes", json_integer(queued_bytes) },
			   { "sessions_started", json_integer(server->n_sessions_started) },
			   { "requests_refused", json_integer(server->n_refused) },
			   { "events_lost", json_integer(server->n_events_lost) });
}

static json_t *session_entry(const struct session_status *status)
{
	return JSON_OBJECT({ "id", json_integer(status->id) },
			   { "pid", json_integer(target_status(status->target)->process.pid) },
			   { "uid", json_integer(status->uid) },
			   { "start_time", json_time(status->start_unix_ns) },
			   { "mode", json_text(mode_name(status->subscription.mode)) },
			   { "interval_ns", json_nonzero(status->subscription.interval_ns) },
			   { "forwarding", json_boolean(status->forwarding) },
			   { "queued_bytes", json_integer(status->queued_bytes) },
			   { "buffer_bytes", json_integer(status->buffer_bytes) },
			   { "events_lost", json_integer(status->n_events_lost) });
}

static json_t *session_list(const struct connection *connection)
{
	json_t *list = json_array();
	for (struct session *session = NULL;
	     (session = session_next(connection->server, session));) {
		struct session_status status;
		session_read_status(session, &status);
		if (status.uid == connection->peer.uid || may_see(connection, status.target))
			json_array_append_new(list, session_entry(&status));
	}
	return list;
}

static json_t *recorder_status(const struct recorder *recorder)
{
	static const char *const states[] = {
		[RECORDER_OFF] = "off",
		[RECORDER_RECORDING] = "recording",
		[RECORDER_PAUSED] = "paused",
	};
	struct recorder_status status;
	recorder_read_status(recorder, &status);
	return JSON_OBJECT(
		{ "state", json_string(states[status.state]) },
		{ "reason",
		  json_text(status.state == RECORDER_PAUSED ? strerror(abs(status.error)) : "") },
		{ "loading", json_boolean(!recorder_loaded(recorder)) },
		{ "interval_ns", json_integer(status.settings.interval_ns) },
		{ "bytes", json_integer(status.disk_bytes) },
		{ "max_bytes", json_integer(status.settings.max_bytes) },
		{ "max_age_ns", json_integer(status.settings.max_age_ns) },
		{ "oldest_time", json_time(status.oldest_unix_ns) },
		{ "histories", json_integer(status.n_histories) },
		{ "targets", json_integer(status.n_recording) },
		{ "samples", json_integer(status.n_samples) },
		{ "bytes_written", json_integer(status.n_bytes_written) },
		{ "samples_lost", json_integer(status.n_dropped) },
		{ "damaged_pieces", json_integer(status.n_damaged) });
}

static json_t *make_status(const struct connection *connection)
{
	const struct server *server = connection->server;
	struct profiler_status profiler;
	profiler_read_status(server->profiler, &profiler);
	return JSON_OBJECT(
		{ "version", json_string(NETTRACED_VERSION) }, { "pid", json_integer(getpid()) },
		{ "start_time", json_time(server->start_unix_ns) },
		{ "cpu_ns", json_integer(clock_read(CLOCK_PROCESS_CPUTIME_ID)) },
		{ "cpu_share", json_real(cpu_meter_share(&server->cpu_meter)) },
		{ "memory", memory_status(server, &profiler) },
		{ "default_interval_ns", json_integer(server->settings.interval_ns) },
		{ "targets", target_counts(connection) }, { "capture", capture_status(&profiler) },
		{ "counters", json_counters(&profiler.counters) },
		{ "clients", client_status(server) }, { "sessions", session_list(connection) },
		{ "recorder", recorder_status(server->recorder) });
}

static json_t *preset_entry(const struct provider_preset *preset, bool builtin)
{
	return JSON_OBJECT({ "name", json_text(preset->name) },
			   { "description", json_text(preset->description) },
			   { "providers", json_text(preset->providers) },
			   { "builtin", json_boolean(builtin) });
}

static bool is_configured(const struct server_settings *settings, const char *name)
{
	for (size_t i = 0; i < settings->n_presets; i++)
		if (strcasecmp(settings->presets[i].name, name) == 0)
			return true;
	return false;
}

static json_t *make_presets(const struct server_settings *settings)
{
	json_t *list = json_array();
	for (size_t i = 0; i < provider_n_builtin_presets; i++)
		if (!is_configured(settings, provider_builtin_presets[i].name))
			json_array_append_new(list,
					      preset_entry(&provider_builtin_presets[i], true));
	for (size_t i = 0; i < settings->n_presets; i++)
		json_array_append_new(list, preset_entry(&settings->presets[i], false));
	return JSON_OBJECT({ "profiles", list });
}

static json_t *make_report(const struct connection *connection)
{
	switch (connection->request.header.command) {
	case CONTROL_STATUS:
		return make_status(connection);
	case CONTROL_TARGETS:
		return listing_make(connection->server, &connection->peer);
	default:
		return make_presets(&connection->server->settings);
	}
}

void report_serve(struct connection *connection)
{
	json_auto_t *report = make_report(connection);
	_cleanup_free_ char *text = json_dumps(report, JSON_COMPACT);
	if (!text)
		return connection_refuse(connection, IPC_E_FAIL, "out of memory");
	size_t size = strlen(text);
	enum quota_state state = user_quota_state(connection->user, USAGE_QUEUED_BYTES);
	if (state != QUOTA_OPEN &&
	    size > (state == QUOTA_MEMORY_FULL ? USER_RESERVED_REPLY_BYTES : USER_RESERVED_BYTES))
		return connection_refuse(
			connection, IPC_E_QUOTA, "%s",
			user_explain_quota(connection->user, USAGE_QUEUED_BYTES).text);
	ipc_write_u32(&connection->output, IPC_OK, (uint32_t)size);
	buffer_append(&connection->output, text, size);
	connection_finish(connection);
}
