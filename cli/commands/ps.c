#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/map.h"
#include "base/units.h"
#include "cli/commands/commands.h"
#include "cli/io/moment.h"
#include "cli/io/table.h"
#include "cli/io/terminal.h"

#define SHORT_ID_LENGTH 12
#define MAX_ENDED 3 /* of one name, unless all are asked for */

static void add_place(struct table *table, const json_t *target)
{
	if (field(target, "pod_name"))
		table_add(table, "%s/%s", field_text(target, "pod_namespace"),
			  field_text(target, "pod_name"));
	else if (field(target, "container_id"))
		table_add(table, "%.*s", SHORT_ID_LENGTH, field_text(target, "container_id"));
	else
		table_add(table, "%s", field(target, "unit") ? field_text(target, "unit") : "-");
}

static struct units_text span_between(double from, double until)
{
	return units_duration((uint64_t)(MAX(until - from, 0) * NS_PER_SECOND));
}

static void add_target(struct table *table, const json_t *target)
{
	double newest = field_number(target, "history.newest_time");
	double now = (double)clock_read(CLOCK_REALTIME) / NS_PER_SECOND;
	const char *socket = field_text(target, "socket"), *reason = field_text(target, "reason");
	const char *version = field_text(target, "runtime.version");

	table_add(table, "%ju", (uintmax_t)field_count(target, "pid"));
	table_add(table, "%s", field_text(target, "name"));
	table_add(table, "%s%s%.*s",
		  field(target, "runtime") ? field_text(target, "runtime.name") : "-",
		  *version ? " " : "", (int)strcspn(version, "+"), version);
	add_place(table, target);
	table_add(table, "%s",
		  newest > 0
			  ? span_between(field_number(target, "history.oldest_time"), newest).text
			  : "-");
	table_add(table, "%s", field_text(target, "state"));
	if (field(target, "exit"))
		table_add(table, "%s at %s, %s ago", field_text(target, "exit.summary"),
			  moment_format(field_time(target, "exit.time")).text,
			  span_between(field_number(target, "exit.time"), now).text);
	else if (*socket && *reason)
		table_add(table, "%s (%s)", socket, reason);
	else if (*socket || *reason)
		table_add(table, "%s%s", socket, reason);
	else if (newest > 0)
		table_add(table, "last seen %s ago", span_between(newest, now).text);
	else
		table_add(table, "-");
}

static bool has_ended(const json_t *target)
{
	return !strcmp(field_text(target, "state"), "exited");
}

static int compare_ends(const json_t *a, const json_t *b)
{
	uint64_t first = field_time(a, "history.newest_time"),
		 second = field_time(b, "history.newest_time");
	return (first < second) - (first > second);
}

/* Returns how many were left out. */
static size_t add_targets(struct table *table, const json_t *targets, bool lists_all)
{
	json_auto_t *ended = json_array();
	_cleanup_(map_deinit) struct map counts = { 0 };
	size_t i, n_left_out = 0;
	json_t *target;
	json_array_foreach(targets, i, target)
		if (!has_ended(target))
			add_target(table, target);
		else
			table->cells.failed |= json_array_append(ended, target) < 0;
	table->cells.failed |= json_sort(ended, compare_ends) < 0;
	json_array_foreach(ended, i, target) {
		uint64_t name = hash_string(0, field_text(target, "name"));
		uint64_t count = map_get(&counts, name) + 1;
		table->cells.failed |= map_put(&counts, name, count) < 0;
		if (lists_all || count <= MAX_ENDED)
			add_target(table, target);
		else
			n_left_out++;
	}
	return n_left_out;
}

static int run(const struct arguments *arguments, struct problem *problem)
{
	static const char *const headings[] = { "PID",	   "NAME",  "RUNTIME", "UNIT/CONTAINER",
						"HISTORY", "STATE", "SOCKET" };
	json_auto_t *reply = NULL;
	int r = client_query(arguments->runtime_dir, CONTROL_TARGETS, &reply, problem);
	if (r < 0)
		return r;
	if (arguments->given & TAKES(JSON))
		return terminal_print_json(reply, problem);

	_cleanup_(table_deinit) struct table table = { .n_columns = ARRAY_SIZE(headings) };
	for (size_t i = 0; i < ARRAY_SIZE(headings); i++)
		table_add(&table, "%s", headings[i]);
	size_t n_left_out =
		add_targets(&table, field(reply, "targets"), arguments->given & TAKES(ALL));
	r = table_print(&table, problem);
	if (r == 0 && n_left_out > 0)
		log_info("%zu earlier runs of these are left out; --all lists them", n_left_out);
	if (r == 0 && json_is_true(field(reply, "history_loading")))
		log_warning("nettraced is still reading its state folder, so there may be more "
			    "history than this; ask again in a moment");
	if (r == 0 && table.n_cells == table.n_columns)
		log_info("no .NET process is being captured%s",
			 geteuid() == 0 ? "" : " that you may see; other users' need sudo");
	return r;
}

const struct command command_ps = {
	.name = "ps",
	.summary = "List the .NET processes that can be traced or have history",
	.synopsis = "[--all] [--json]",
	.details =
		"A process that cannot be traced has the reason in place of its socket, and one\n"
		"that has ended says there how and when.\n",
	.all_help = "every run that has ended, not only the last few of a name",
	.takes = TAKES(ALL) | TAKES(JSON),
	.run = run,
};
