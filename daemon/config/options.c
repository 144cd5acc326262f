#include "daemon/config/options.h"

#include "proto/provider_sampler.h"

#include <ctype.h>
#include <syslog.h>

#define NAME_MAX_BYTES 48
#define MAX_TYPOS 3

#define FIELD(member) .offset = offsetof(struct config, member)
/* NOLINTBEGIN(bugprone-macro-parentheses): a member's name cannot have them */
#define LIST(owner, member)                                                                        \
	FIELD(owner.member), .count_offset = offsetof(struct config, owner.n_##member)
/* NOLINTEND(bugprone-macro-parentheses) */
#define INTERVAL_RANGE .least = SAMPLER_INTERVAL_MIN_NS, .most = SAMPLER_INTERVAL_MAX_NS
#define BUFFER_RANGE .least = UINT64_C(1) << 20, .most = UINT64_C(64) << 30

static const struct option_choice log_levels[] = {
	{ "error", LOG_ERR }, { "warning", LOG_WARNING }, { "warn", LOG_WARNING },
	{ "info", LOG_INFO }, { "debug", LOG_DEBUG },	  { 0 },
};

static const struct option_choice wait_captures[] = {
	{ "auto", WAIT_CAPTURE_AUTO },
	{ "resume", WAIT_CAPTURE_RESUME },
	{ "switch-out", WAIT_CAPTURE_SWITCH_OUT },
	{ 0 },
};

/* clang-format off */
const struct option_entry options[] = {
	{ .heading = "Targets (with none of these, every .NET process; each may be repeated)",
	  .name = "pid", .type = &option_pids, LIST(profiler.scope, pids), .flag_only = true,
	  .help = "capture this process, and read no other" },
	{ .name = "cgroup", .type = &option_cgroups, LIST(profiler.scope, cgroups),
	  .flag_only = true,
	  .help = "capture this cgroup and those below it, and read no other" },
	{ .name = "include-name", .type = &option_names, LIST(profiler.scope.include, names),
	  .help = "trace programs with this name, such as Shop or Shop.*" },
	{ .name = "include-user", .type = &option_users, LIST(profiler.scope.include, users),
	  .help = "trace this user's processes" },
	{ .name = "include-cgroup", .type = &option_cgroups, LIST(profiler.scope.include, cgroups),
	  .help = "trace this cgroup and those below it" },
	{ .name = "exclude-name", .type = &option_names, LIST(profiler.scope.exclude, names),
	  .help = "never trace programs with this name" },
	{ .name = "exclude-user", .type = &option_users, LIST(profiler.scope.exclude, users),
	  .help = "never trace this user's processes" },
	{ .name = "exclude-cgroup", .type = &option_cgroups, LIST(profiler.scope.exclude, cgroups),
	  .help = "never trace this cgroup or those below it" },

	{ .heading = "Sampling",
	  .name = "interval", .type = &option_interval, FIELD(server.interval_ns), INTERVAL_RANGE,
	  .help = "time between samples, if neither client nor target sets it" },
	{ .name = "session-budget", .type = &option_share, FIELD(profiler.session_budget),
	  .help = "largest share of all CPUs for sampling in a session" },
	{ .name = "wait-capture", .type = &option_choice, FIELD(wait_capture),
	  .choices = wait_captures, .needs_restart = true,
	  .help = "when to take a waiting thread's stack" },
	{ .name = "breakpoints", .type = &option_switch, FIELD(breakpoints), .needs_restart = true,
	  .help = "sample allocations and throws with two hardware breakpoints" },

	{ .heading = "Flight recorder",
	  .name = "record", .type = &option_switch, FIELD(recorder.enabled),
	  .help = "keep every target's history" },
	{ .name = "record-interval", .type = &option_interval, FIELD(recorder.interval_ns),
	  INTERVAL_RANGE,
	  .help = "time between recorded samples" },
	{ .name = "record-budget", .type = &option_share, FIELD(profiler.record_budget),
	  .help = "largest share of all CPUs for the recorder's sampling" },
	{ .name = "history-size", .type = &option_size, FIELD(recorder.max_bytes),
	  .least = RECORDER_LEAST_MAX_BYTES, .most = UINT64_C(64) << 40,
	  .help = "the disk space that all history may take" },
	{ .name = "history-age", .type = &option_duration, FIELD(recorder.max_age_ns),
	  .least = RECORDER_LEAST_MAX_AGE_NS, .most = NS_PER_SECOND * 86400 * 3650,
	  .help = "how long history is kept" },

	{ .heading = "Access",
	  .name = "group", .type = &option_group, .default_text = OPTIONS_DEFAULT_GROUP,
	  .help = "whose members may trace every target, or none" },
	{ .name = "group-may-forward", .type = &option_switch, FIELD(server.group_may_forward),
	  .help = "let them switch on the runtime's own providers too" },
	{ .name = "mask-secrets", .type = &option_switch, FIELD(profiler.mask_secrets),
	  .help = "mask what looks like a secret on a command line, in traces and history" },
	{ .name = "connect", .type = &option_sockets, LIST(server, connect_paths),
	  .help = "advertise every target to the collector listening here" },

	{ .heading = "Limits on clients",
	  .name = "min-user-interval", .type = &option_interval,
	  FIELD(server.min_user_interval_ns), INTERVAL_RANGE,
	  .help = "fastest sampling for users other than root" },
	{ .name = "max-connections-per-user", .type = &option_count,
	  FIELD(server.max_connections_per_user), .least = 1, .most = 65536,
	  .help = "connections that one user may have open" },
	{ .name = "max-sessions-per-user", .type = &option_count,
	  FIELD(server.max_sessions_per_user), .least = 1, .most = 4096,
	  .help = "sessions that one user may run" },
	{ .name = "max-buffer", .type = &option_size, FIELD(server.max_buffer_bytes), BUFFER_RANGE,
	  .help = "how much may be queued for one slow session" },
	{ .name = "max-queued-per-user", .type = &option_size,
	  FIELD(server.max_queued_bytes_per_user), BUFFER_RANGE,
	  .help = "how much may be queued for all of a user's sessions" },

	{ .heading = "The daemon",
	  .name = "max-memory", .type = &option_size, FIELD(max_memory_bytes),
	  .least = UINT64_C(256) << 20, .most = UINT64_C(1) << 40,
	  .help = "the most memory that all targets and clients together may take" },
	{ .name = "runtime-dir", .type = &option_folder, FIELD(runtime_dir), .needs_restart = true,
	  .help = "where the sockets are" },
	{ .name = "state-dir", .type = &option_folder, FIELD(state_dir), .needs_restart = true,
	  .help = "where history is kept" },
	{ .name = "log-level", .type = &option_choice, FIELD(log_level), .choices = log_levels,
	  .help = "how much to log" },
};
/* clang-format on */

const size_t n_options = ARRAY_SIZE(options);
_Static_assert(ARRAY_SIZE(options) <= OPTIONS_MAX, "raise OPTIONS_MAX");

struct bare_name {
	char text[NAME_MAX_BYTES];
};

static struct bare_name bare(const char *name)
{
	struct bare_name out = { 0 };
	for (size_t length = 0; *name && length < sizeof(out.text) - 1; name++)
		if (!strchr("-_ ", *name))
			out.text[length++] = (char)tolower((unsigned char)*name);
	return out;
}

const struct option_entry *options_find(const char *name)
{
	for (size_t i = 0; i < n_options; i++)
		if (strcmp(bare(name).text, bare(options[i].name).text) == 0)
			return &options[i];
	return NULL;
}

static unsigned edit_distance(struct bare_name from, struct bare_name to)
{
	unsigned row[NAME_MAX_BYTES];
	size_t length = strlen(to.text);
	for (unsigned j = 0; j <= length; j++)
		row[j] = j;
	for (const char *letter = from.text; *letter; letter++) {
		unsigned diagonal = row[0]++;
		for (size_t j = 1; j <= length; j++) {
			unsigned replaced = diagonal + (*letter != to.text[j - 1]);
			diagonal = row[j];
			row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

void options_suggest(struct buffer *out, const char *name, const char *prefix)
{
	const char *nearest = NULL;
	unsigned least = MIN(MAX_TYPOS, strlen(name) / 3) + 1;
	for (size_t i = 0; i < n_options; i++) {
		unsigned distance = edit_distance(bare(name), bare(options[i].name));
		if (distance < least) {
			least = distance;
			nearest = options[i].name;
		}
	}
	if (nearest)
		buffer_printf(out, "; did you mean %s%s?", prefix, nearest);
	else
		buffer_puts(out, "; `nettraced --help` lists them all");
}
