#include "base/clock.h"
#include "base/log.h"
#include "cli/analysis/comparison.h"
#include "cli/commands/commands.h"
#include "cli/commands/loading.h"
#include "cli/commands/page_file.h"
#include "cli/commands/range.h"
#include "cli/format/render.h"
#include "cli/io/moment.h"
#include "cli/io/terminal.h"

#define DEFAULT_SPAN_NS (3600 * NS_PER_SECOND) /* on each side */
#define DEFAULT_ROWS 15
#define BUILD_PROBE_NS (2 * NS_PER_SECOND)

struct sides {
	struct profile *profiles[N_SIDES];
};

static void sides_deinit(struct sides *sides)
{
	for (enum side side = 0; side < N_SIDES; side++)
		profile_freep(&sides->profiles[side]);
}

static int compare_ages(const json_t *a, const json_t *b)
{
	uint64_t first = field_time(a, "history.oldest_time"),
		 second = field_time(b, "history.oldest_time");
	return (first > second) - (first < second);
}

/* Only a trace names its process's build, so this reads a moment of each, the oldest first. */
static int find_release(const struct arguments *arguments, json_t *targets, const char *name,
			uint64_t *at_ns, struct problem *problem)
{
	_cleanup_(map_deinit) struct map builds = { 0 };
	if (json_sort(targets, compare_ages) < 0)
		return problem_no_memory(problem);
	size_t i;
	json_t *target;
	json_array_foreach(targets, i, target) {
		uint64_t oldest_ns = field_time(target, "history.oldest_time"), build = 0;
		const struct control_history request = {
			field_count(target, "pid"),
			"",
			field_count(target, "start_ticks"),
			oldest_ns,
			MIN(oldest_ns + BUILD_PROBE_NS, clock_read(CLOCK_REALTIME)),
			.mode = MODE_CPU,
		};
		if (!oldest_ns || strcmp(field_text(target, "name"), name) != 0)
			continue;
		int r = loading_find_build(arguments, &request, &build, problem);
		if (r < 0 && r != -ESRCH)
			return r;
		if (!build || map_get(&builds, build))
			continue;
		if (map_put(&builds, build, 1) < 0)
			return problem_no_memory(problem);
		*at_ns = oldest_ns;
	}
	if (builds.count > 1)
		return 0;
	return problem_fail(
		problem, -ENODATA,
		"history has no two builds of '%s'; give --at the time to compare around", name);
}

static int find_ranges(const struct arguments *arguments, json_t *targets, const char *name,
		       uint64_t bounds[N_SIDES + 1], struct problem *problem)
{
	uint64_t now_ns = clock_read(CLOCK_REALTIME);
	bool is_from_start = range_is_from_start(arguments);
	const char *const texts[] = { is_from_start ? NULL : arguments->since, arguments->at,
				      arguments->until };
	const char *const options[] = { "--since", "--at", "--until" };
	int r = arguments->at ? 0 : find_release(arguments, targets, name, &bounds[1], problem);
	for (size_t i = 0; i < ARRAY_SIZE(texts) && r == 0; i++)
		r = texts[i] ? moment_parse_option(options[i], texts[i], now_ns, 0, &bounds[i],
						   problem)
			     : 0;
	if (r < 0)
		return r;
	bounds[0] = arguments->since ? bounds[0] : bounds[1] - MIN(DEFAULT_SPAN_NS, bounds[1]);
	bounds[2] = MIN(arguments->until ? bounds[2] : bounds[1] + DEFAULT_SPAN_NS, now_ns);
	if (bounds[0] >= bounds[1] || bounds[1] >= bounds[2])
		return problem_fail(problem, -EINVAL,
				    "%s is not between the range's start, %s, and its end, %s",
				    moment_format(bounds[1]).text, moment_format(bounds[0]).text,
				    moment_format(bounds[2]).text);
	return 0;
}

static int load_history(struct sides *sides, const struct arguments *arguments,
			struct problem *problem)
{
	const char *name = arguments->target.name;
	uint64_t bounds[N_SIDES + 1] = { 0 };
	json_auto_t *targets = NULL;
	int r = targets_list(arguments->runtime_dir, &targets, problem)
			?: targets_resolve_name(targets, name, &name, problem)
			?: find_ranges(arguments, targets, name, bounds, problem);
	for (enum side side = 0; side < N_SIDES && r == 0; side++) {
		const struct control_history request = { .name = name,
							 .since_unix_ns = bounds[side],
							 .until_unix_ns = bounds[side + 1],
							 .mode = mode_sampled(arguments->mode),
							 .takes_digests = true };
		r = loading_analyse_history(arguments, &request, &sides->profiles[side], problem);
		if (r == -ENODATA)
			r = problem_fail(problem, r,
					 "nothing of '%s' was recorded between %s and %s", name,
					 moment_format(bounds[side]).text,
					 moment_format(bounds[side + 1]).text);
	}
	return r;
}

static int load_sides(struct sides *sides, const struct arguments *arguments,
		      struct problem *problem)
{
	if (arguments->target.name)
		return load_history(sides, arguments, problem);
	if (arguments->at)
		return problem_fail(problem, -EINVAL,
				    "two files are the two sides; leave out --at");
	int r = 0;
	for (enum side side = 0; side < N_SIDES && r == 0; side++)
		r = loading_analyse_file(arguments, arguments->operands[side],
					 &sides->profiles[side], problem);
	return r;
}

static int run(const struct arguments *arguments, struct problem *problem)
{
	_cleanup_(sides_deinit) struct sides sides = { 0 };
	_cleanup_(output_deinit) struct output output = { .fd = -1 };
	_cleanup_(buffer_deinit) struct buffer text = { 0 }, page = { 0 };
	int r = page_file_open(&output, arguments, problem)
			?: load_sides(&sides, arguments, problem);
	if (r < 0)
		return r;
	const struct profile *before = sides.profiles[SIDE_BEFORE],
			     *after = sides.profiles[SIDE_AFTER];
	for (enum side side = 0; side < N_SIDES; side++) {
		const struct profile *profile = sides.profiles[side];
		sink_warn_of_mode(profile, arguments->mode);
		if (!profile->facts.knows_scheduler && arguments->mode == MODE_CPU)
			log_warning(
				"the runtime's own sampler cannot tell running from waiting, so "
				"that side is of wall time");
		if (profile_mode_total(profile, arguments->mode) == 0)
			return problem_fail(problem, -ENODATA, "there is nothing of --mode %s %s",
					    mode_entry(arguments->mode)->name,
					    side ? "after" : "before");
	}
	if (!profile_has_own_code(before) && !profile_has_own_code(after))
		return problem_fail(
			problem, -ENODATA,
			"no frame is the application's; give --app the names of its assemblies or "
			"namespaces, such as --app Shop,Acme.Billing");
	json_auto_t *json = comparison_make(before, after, arguments->mode);
	if (!json)
		return problem_no_memory(problem);
	comparison_print(&text, json, arguments->mode, arguments->max_rows ?: DEFAULT_ROWS);
	r = arguments->given & TAKES(JSON) ? terminal_print_json(json, problem)
					   : terminal_print(&text, problem);
	return r < 0 || output.fd < 0 ? r
				      : page_file_write(&output,
							format_difference(&page, json, before,
									  after, arguments->mode),
							&page, problem);
}

const struct command command_diff = {
	.name = "diff",
	.summary = "Say which methods take more, or less, than they did",
	.synopsis = "BEFORE AFTER | -n NAME [--at TIME] [--since TIME] [--until TIME]",
	.details = "It compares two .nettrace files, or a name's history before and after a time.\n"
		   "A method counts with the framework code that it called.\n"
		   "Warm-up is left out, and only a change beyond the noise is marked.\n",
	.since_help = "where the range starts (default: an hour before --at)",
	.until_help = "where it ends (default: an hour after --at)",
	.takes = TAKES(NAME) | TAKES(AT) | TAKES(SINCE) | TAKES(UNTIL) | TAKES(OUTPUT) |
		 TAKES(MODE) | TAKES(APP) | TAKES(NAMES) | TAKES(SYMBOLS) | TAKES(ROWS) |
		 TAKES(JSON),
	.operands = OPERANDS_TWO_FILES,
	.run = run,
};
