#include "cli/serve/listings.h"

#include "cli/client/targets.h"

#define NANO 1e-9
#define MILLI 1e-3

/* A metric whose value is an object has one series for each key, under `label`. */
static const struct metric {
	const char *name, *path, *label;
	double scale;
	const char *help;
} metrics[] = {
	{ "start_time_seconds", "start_time", NULL, 1, "When the daemon started." },
	{ "targets", "targets", "state", 1, "Live .NET processes." },
	{ "samples_total", "counters.samples", NULL, 1, "Stacks captured and unwound." },
	{ "samples_lost_total", "counters.lost", "reason", 1, "Samples that were lost." },
	{ "unreadable_modes_total", "counters.unreadable_modes", NULL, 1,
	  "Samples that are neither Managed nor External." },
	{ "unknown_frame_samples_total", "counters.samples_with_unknown_frames", NULL, 1,
	  "Samples with a frame that has no name." },
	{ "unwind_failures_total", "counters.stack_ends", "reason", 1,
	  "Stacks that stop short of their root." },
	{ "cpu_seconds_total", "cpu_ns", NULL, NANO, "CPU time of the daemon's process." },
	{ "cost_ratio", "capture.cost_share", NULL, 1, "Share of the machine that capture costs." },
	{ "budget_ratio", "capture.budget_share", NULL, 1,
	  "Share of the machine that it may cost." },
	{ "upkeep_ratio", "capture.upkeep_share", NULL, 1,
	  "Share of the machine for reading counters and requests, outside the budget." },
	{ "interval_seconds", "capture.interval_ns", NULL, NANO,
	  "Interval of the timers in force." },
	{ "throttle_factor", "capture.skip", NULL, 1, "One tick in this many is kept." },
	{ "unsampled_cpus", "capture.cpus_unsampled", NULL, 1, "CPUs that have no timer." },
	{ "resident_memory_bytes", "memory.resident_bytes", NULL, 1, "Memory of the daemon." },
	{ "bpf_memory_bytes", "memory.bpf_bytes", NULL, 1, "Kernel memory in BPF maps." },
	{ "connections", "clients.connections", NULL, 1, "Clients that are connected." },
	{ "sessions_started_total", "clients.sessions_started", NULL, 1, "Sessions started." },
	{ "requests_refused_total", "clients.requests_refused", NULL, 1, "Requests refused." },
	{ "session_events_lost_total", "clients.events_lost", NULL, 1,
	  "Events that slow clients lost." },
	{ "history_bytes", "recorder.bytes", NULL, 1, "Disk space that history takes." },
	{ "history_limit_bytes", "recorder.max_bytes", NULL, 1, "Disk space that it may take." },
	{ "history_oldest_time_seconds", "recorder.oldest_time", NULL, 1,
	  "How far back history reaches." },
	{ "history_samples_lost_total", "recorder.samples_lost", NULL, 1,
	  "Samples that the recorder could not keep." },
	{ "history_damaged_pieces_total", "recorder.damaged_pieces", NULL, 1,
	  "Chunks of history that could not be read." },
};

/* Each has a series for every live target that knows it. */
static const struct metric target_metrics[] = {
	{ "target_gc_pause_seconds_total", "gc_pause_ns", NULL, NANO,
	  "Time paused by collections." },
	{ "target_collections_total", "collections", NULL, 1, "Garbage collections." },
	{ "target_full_collections_total", "full_collections", NULL, 1,
	  "Collections of generation 2." },
	{ "target_small_allocated_bytes_total", "small_allocated_bytes", NULL, 1,
	  "Bytes allocated for small objects." },
	{ "target_large_allocated_bytes_total", "large_allocated_bytes", NULL, 1,
	  "Bytes allocated for large and pinned objects." },
	{ "target_throws_total", "throws", NULL, 1, "Exceptions thrown." },
	{ "target_lock_wait_seconds_total", "lock_wait_ns", NULL, NANO,
	  "Sampled time that threads waited for locks." },
	{ "target_throttled_seconds_total", "throttled_ns", NULL, NANO,
	  "Time that its cgroup's CPU quota held it back." },
	{ "target_quota_periods_total", "quota_periods", NULL, 1, "Periods of that quota." },
	{ "target_throttled_periods_total", "throttled_periods", NULL, 1,
	  "Periods in which the quota ran out." },
	{ "target_quota_cpus", "quota_millicores", NULL, MILLI, "That quota; 0 without one." },
	{ "target_heap_bytes", "heap_bytes", NULL, 1, "Size of the managed heap." },
	{ "target_resident_bytes", "resident_bytes", NULL, 1, "Resident memory." },
	{ "target_memory_limit_bytes", "memory_limit_bytes", NULL, 1,
	  "Its cgroup's memory limit; 0 without one." },
	{ "target_cgroup_bytes", "cgroup_bytes", NULL, 1,
	  "Memory that counts against that limit." },
	{ "target_pool_threads", "pool_threads", NULL, 1, "Threads of the thread pool." },
	{ "target_pool_busy_threads", "pool_busy_threads", NULL, 1, "Those that have work." },
	{ "target_pool_blocked_threads", "pool_blocked_threads", NULL, 1,
	  "Those that are blocked in their work." },
	{ "target_queued_work", "queued_work", NULL, 1, "Work items that wait for a thread." },
	{ "target_requests_total", "requests", NULL, 1, "Requests that Kestrel has started." },
	{ "target_requests_in_flight", "requests_in_flight", NULL, 1,
	  "Those that it has not finished." },
};

static const struct {
	const char *name, *path;
} target_labels[] = {
	{ "service_name", "name" }, { "unit", "unit" },	    { "container_id", "container_id" },
	{ "pod", "pod_name" },	    { "pod_id", "pod_id" }, { "namespace", "pod_namespace" },
};

static void append_heading(struct buffer *out, const char *name, const char *help)
{
	const char *suffix = strrchr(name, '_');
	buffer_printf(out, "# HELP nettraced_%s %s\n# TYPE nettraced_%s %s\n", name, help, name,
		      suffix && !strcmp(suffix, "_total") ? "counter" : "gauge");
}

static void append_label(struct buffer *out, const char *name, const char *value)
{
	buffer_printf(out, "%s=\"", name);
	for (; *value; value++) {
		if (strchr("\\\"\n", *value))
			buffer_u8(out, '\\');
		buffer_u8(out, *value == '\n' ? 'n' : *value);
	}
	buffer_u8(out, '"');
}

static void append_metric(struct buffer *out, const struct metric *metric, json_t *value)
{
	append_heading(out, metric->name, metric->help);
	if (!metric->label) {
		buffer_printf(out, "nettraced_%s %.15g\n", metric->name,
			      json_number_value(value) * metric->scale);
		return;
	}
	const char *key;
	json_t *part;
	json_object_foreach(value, key, part) {
		if (!strcmp(key, "complete")) /* a whole stack is no failure */
			continue;
		buffer_printf(out, "nettraced_%s{", metric->name);
		append_label(out, metric->label, key);
		buffer_printf(out, "} %.15g\n", json_number_value(part) * metric->scale);
	}
}

/* Appends the series' name and the target's labels, and leaves the braces open. */
static void start_series(struct buffer *out, const char *name, const json_t *target)
{
	buffer_printf(out, "nettraced_%s{pid=\"%ju\"", name, (uintmax_t)field_count(target, "pid"));
	for (size_t i = 0; i < ARRAY_SIZE(target_labels); i++) {
		const char *value = field_text(target, target_labels[i].path);
		if (*value) {
			buffer_u8(out, ',');
			append_label(out, target_labels[i].name, value);
		}
	}
}

static void append_target_cpu(struct buffer *out, const json_t *target)
{
	const char *mode;
	json_t *ns;
	json_object_foreach(field(target, "counters.cpu_ns"), mode, ns) {
		start_series(out, "target_cpu_seconds_total", target);
		buffer_u8(out, ',');
		append_label(out, "mode", mode);
		buffer_printf(out, "} %.15g\n", json_number_value(ns) * NANO);
	}
}

static void append_target_metric(struct buffer *out, const struct metric *metric,
				 const json_t *targets)
{
	append_heading(out, metric->name, metric->help);
	size_t i;
	json_t *target;
	json_array_foreach(targets, i, target) {
		const json_t *value = field(field(target, "metrics"), metric->path);
		if (!value || !targets_is_traceable(target))
			continue;
		start_series(out, metric->name, target);
		buffer_printf(out, "} %.15g\n", json_number_value(value) * metric->scale);
	}
}

/* A process that has ended is counted under its name, since its pid would be a series for good. */
static void append_exits(struct buffer *out, const json_t *targets)
{
	append_heading(
		out, "abnormal_exit_time_seconds",
		"When a process of this name last ended in this way, as far as history goes.");
	json_auto_t *latest = json_object();
	size_t i;
	json_t *target;
	json_array_foreach(targets, i, target) {
		_cleanup_(buffer_deinit) struct buffer labels = { 0 };
		if (!json_is_true(field(target, "exit.abnormal")))
			continue;
		append_label(&labels, "service_name", field_text(target, "name"));
		buffer_u8(&labels, ',');
		append_label(&labels, "cause", field_text(target, "exit.cause"));
		const char *key = buffer_string(&labels);
		if (field_number(target, "exit.time") >
		    json_number_value(json_object_get(latest, key)))
			out->failed |= json_object_set(latest, key, field(target, "exit.time"));
	}
	const char *labels;
	json_t *time;
	json_object_foreach(latest, labels, time)
		buffer_printf(out, "nettraced_abnormal_exit_time_seconds{%s} %.15g\n", labels,
			      json_number_value(time));
}

void listing_metrics(struct buffer *out, const json_t *status, const json_t *targets)
{
	append_heading(out, "build_info", "The daemon's version.");
	buffer_puts(out, "nettraced_build_info{");
	append_label(out, "version", field_text(status, "version"));
	buffer_puts(out, "} 1\n");
	for (size_t i = 0; i < ARRAY_SIZE(metrics); i++)
		if (field(status, metrics[i].path))
			append_metric(out, &metrics[i], field(status, metrics[i].path));
	append_heading(out, "recording", "1 while history is being recorded.");
	buffer_printf(out, "nettraced_recording %d\n",
		      !strcmp(field_text(status, "recorder.state"), "recording"));

	append_heading(out, "target_cpu_seconds_total",
		       "Sampled CPU time of a process, by whether it ran managed code.");
	size_t i;
	json_t *target;
	json_array_foreach(targets, i, target)
		if (targets_is_traceable(target))
			append_target_cpu(out, target);
	for (i = 0; i < ARRAY_SIZE(target_metrics); i++)
		append_target_metric(out, &target_metrics[i], targets);
	append_exits(out, targets);
}

void listing_discovery(struct buffer *out, const json_t *targets, const char *host)
{
	json_auto_t *groups = json_array();
	size_t i;
	json_t *target;
	json_array_foreach(targets, i, target) {
		if (!targets_is_traceable(target))
			continue;
		char prefix[24];
		snprintf(prefix, sizeof(prefix), "/%ju", (uintmax_t)field_count(target, "pid"));
		json_t *labels =
			json_pack("{ssss}", "__profile_path_prefix__", prefix, "pid", prefix + 1);
		for (size_t k = 0; k < ARRAY_SIZE(target_labels); k++)
			if (*field_text(target, target_labels[k].path))
				out->failed |=
					json_object_set(labels, target_labels[k].name,
							field(target, target_labels[k].path));
		out->failed |= json_array_append_new(
			groups, json_pack("{s[s]so}", "targets", host, "labels", labels));
	}
	_cleanup_free_ char *text = json_dumps(groups, JSON_INDENT(1) | JSON_ENSURE_ASCII);
	out->failed |= !text;
	buffer_printf(out, "%s\n", text ?: "");
}
