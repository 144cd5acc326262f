#include "base/clock.h"
#include "base/units.h"
#include "cli/commands/commands.h"
#include "cli/io/moment.h"
#include "cli/io/table.h"
#include "cli/io/terminal.h"

#define DURATION(path) units_duration(field_count(status, path)).text
#define SIZE(path) units_size(field_count(status, path)).text
#define COUNT(path) ((uintmax_t)field_count(status, path))
#define ROW(label, ...) (table_add(table, label), table_add(table, __VA_ARGS__))

static uint64_t moment_of(const json_t *object, const char *path)
{
	return (uint64_t)(MAX(field_number(object, path), 0) * NS_PER_SECOND);
}

static struct units_text age_of(const json_t *object, const char *path)
{
	uint64_t now = clock_read(CLOCK_REALTIME);
	return units_duration(now - MIN(moment_of(object, path), now));
}

static void add_counts(struct table *table, const char *label, json_t *counts)
{
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	const char *name;
	json_t *count;
	json_object_foreach(counts, name, count)
		buffer_printf(&text, "%s%jd %s", text.size ? ", " : "",
			      (intmax_t)json_integer_value(count), name);
	table_add(table, "%s", label);
	table_add(table, "%s", buffer_string(&text));
}

static void add_capture(struct table *table, const json_t *status)
{
	if (COUNT("capture.interval_ns"))
		ROW("Sampling", "every %s on %ju CPUs; sessions default to %s",
		    DURATION("capture.interval_ns"), COUNT("capture.cpus_sampled"),
		    DURATION("default_interval_ns"));
	else
		ROW("Sampling", "idle; sessions default to %s", DURATION("default_interval_ns"));
	if (COUNT("capture.cpus_unsampled"))
		ROW(" ", "%ju CPUs are not sampled; restart the daemon",
		    COUNT("capture.cpus_unsampled"));
	/* The daemon of version 0.1.0 does not report its share. */
	if (!field(status, "cpu_share"))
		ROW("Cost", "%s of CPU time so far", DURATION("cpu_ns"));
	else
		ROW("Cost",
		    "the daemon takes %.2f%% of the machine, dumps and clients included; %s of CPU "
		    "time so "
		    "far",
		    100 * field_number(status, "cpu_share"), DURATION("cpu_ns"));
	ROW(" ", "sampling takes %.2f%%, the kernel's part included, of a budget of %.3g%%",
	    100 * field_number(status, "capture.cost_share"),
	    100 * field_number(status, "capture.budget_share"));
	if (field(status, "capture.upkeep_share"))
		ROW(" ", "reading counters and requests takes %.2f%% more",
		    100 * field_number(status, "capture.upkeep_share"));
	if (COUNT("capture.skip") > 1)
		ROW(" ", "keeping 1 tick in %ju to stay in budget", COUNT("capture.skip"));
	ROW("Samples", "%ju; %ju with unknown frames, %ju neither Managed nor External",
	    COUNT("counters.samples"), COUNT("counters.samples_with_unknown_frames"),
	    COUNT("counters.unreadable_modes"));
	add_counts(table, "Stacks", field(status, "counters.stack_ends"));
	add_counts(table, "Lost", field(status, "counters.lost"));
}

static void add_recorder(struct table *table, const json_t *status)
{
	const char *state = field_text(status, "recorder.state");
	if (!strcmp(state, "recording"))
		ROW("Recorder", "recording every %s; %ju samples lost, %ju damaged chunks",
		    DURATION("recorder.interval_ns"), COUNT("recorder.samples_lost"),
		    COUNT("recorder.damaged_pieces"));
	else
		ROW("Recorder", "%s%s%s", state, field(status, "recorder.reason") ? ": " : "",
		    field_text(status, "recorder.reason"));
	if (json_is_true(field(status, "recorder.loading")))
		ROW("History", "not known yet: the state folder is still being read");
	else if (field(status, "recorder.oldest_time"))
		ROW("History", "back to %s (%s, of at most %s)",
		    moment_format(moment_of(status, "recorder.oldest_time")).text,
		    age_of(status, "recorder.oldest_time").text, DURATION("recorder.max_age_ns"));
	else
		ROW("History", "none");
	ROW("Disk", "%s of at most %s", SIZE("recorder.bytes"), SIZE("recorder.max_bytes"));
}

static void add_clients(struct table *table, const json_t *status)
{
	ROW("Clients",
	    "%ju connected, %s queued; so far %ju sessions, %ju refusals, %ju events lost",
	    COUNT("clients.connections"), SIZE("clients.queued_bytes"),
	    COUNT("clients.sessions_started"), COUNT("clients.requests_refused"),
	    COUNT("clients.events_lost"));
	size_t i;
	json_t *session;
	json_array_foreach(field(status, "sessions"), i, session) {
		char sampling[64] = "no samples";
		if (field(session, "mode"))
			snprintf(sampling, sizeof(sampling), "%s every %s",
				 field_text(session, "mode"),
				 units_duration(field_count(session, "interval_ns")).text);
		ROW("Session", "pid %ju by uid %ju for %s: %s%s, %ju events lost",
		    (uintmax_t)field_count(session, "pid"), (uintmax_t)field_count(session, "uid"),
		    age_of(session, "start_time").text, sampling,
		    json_is_true(field(session, "forwarding")) ? ", runtime events" : "",
		    (uintmax_t)field_count(session, "events_lost"));
	}
}

static int run(const struct arguments *arguments, struct problem *problem)
{
	json_auto_t *status = NULL;
	int r = client_query(arguments->runtime_dir, CONTROL_STATUS, &status, problem);
	if (r < 0)
		return r;
	if (arguments->given & TAKES(JSON))
		return terminal_print_json(status, problem);

	_cleanup_(table_deinit) struct table rows = { .n_columns = 2 };
	struct table *table = &rows;
	ROW("Daemon", "nettraced %s, pid %ju, up %s", field_text(status, "version"), COUNT("pid"),
	    age_of(status, "start_time").text);
	add_counts(table, "Targets", field(status, "targets"));
	add_capture(table, status);
	ROW("Memory", "%s resident (peak %s), and %s in BPF maps", SIZE("memory.resident_bytes"),
	    SIZE("memory.peak_resident_bytes"), SIZE("memory.bpf_bytes"));
	if (field(status, "memory.max_bytes"))
		ROW(" ", "%s charged to users, of the %s that they may share",
		    SIZE("memory.charged_bytes"), SIZE("memory.max_bytes"));
	add_recorder(table, status);
	add_clients(table, status);
	return table_print(table, problem);
}

const struct command command_status = {
	.name = "status",
	.summary = "Show the daemon's rates, losses, cost and history",
	.synopsis = "[--json]",
	.takes = TAKES(JSON),
	.run = run,
};
