#include "base/clock.h"
#include "base/log.h"
#include "cli/analysis/explanation.h"
#include "cli/commands/commands.h"
#include "cli/commands/loading.h"
#include "cli/io/moment.h"
#include "cli/io/terminal.h"

#define DEFAULT_SINCE "1h"
#define DEFAULT_SECONDS 3600
#define EXIT_FINDINGS 3

static int add_profile(struct explanation *explanation, const struct arguments *arguments,
		       const struct profile *profile, struct problem *problem)
{
	const char *folder = arguments->runtime_dir;
	const struct evidence evidence = { arguments->operands[0],
					   strcmp(folder, DEFAULT_RUNTIME_DIR) ? folder : NULL,
					   arguments->view.app, arguments->symbols.values,
					   arguments->symbols.count };
	return explanation_add(explanation, profile, &evidence) < 0 ? problem_no_memory(problem)
								    : 0;
}

static int explain_file(struct explanation *explanation, const struct arguments *arguments,
			struct problem *problem)
{
	const char *name = arguments->operands[0];
	_cleanup_(profile_freep) struct profile *profile = NULL;
	if (arguments->since || arguments->until)
		return problem_fail(
			problem, -EINVAL,
			"a file is explained as a whole; leave out --since and --until");
	int r = loading_analyse_file(arguments, name, &profile, problem);
	if (r < 0)
		return r;
	if (!profile->facts.metrics.whole.known)
		return problem_fail(
			problem, -ENODATA,
			"%s has no causes; take one with 'nettracectl dump' or 'record'", name);
	if (profile->facts.n_processes > 1)
		return problem_fail(
			problem, -ENODATA,
			"%s holds %u processes, whose figures are added up; take one of a "
			"single process with 'nettracectl dump -p PID'",
			name, profile->facts.n_processes);
	return add_profile(explanation, arguments, profile, problem);
}

static int explain_process(struct explanation *explanation, const struct arguments *arguments,
			   const struct control_history *request, struct problem *problem)
{
	_cleanup_(profile_freep) struct profile *profile = NULL;
	int r = loading_analyse_history(arguments, request, &profile, problem);
	if (r < 0)
		return r == -ENODATA ? 0 : r;
	if (!profile->facts.metrics.whole.known)
		log_warning(
			"the history of process %u has no causes, so most rules cannot apply to it",
			request->pid);
	return add_profile(explanation, arguments, profile, problem);
}

static bool may_have_history(const json_t *target, const struct control_history *range)
{
	return targets_is_traceable(target) ||
	       (field_time(target, "history.newest_time") >= range->since_unix_ns &&
		field_time(target, "history.oldest_time") <= (range->until_unix_ns ?: UINT64_MAX));
}

static int explain_targets(struct explanation *explanation, const struct arguments *arguments,
			   struct control_history request, struct problem *problem)
{
	const char *name = arguments->target.name;
	json_auto_t *targets = NULL;
	int r = targets_list(arguments->runtime_dir, &targets, problem);
	if (r == 0 && name)
		r = targets_resolve_name(targets, name, &name, problem);
	size_t n_named = 0;
	for (size_t i = 0; i < json_array_size(targets) && r == 0; i++) {
		const json_t *target = json_array_get(targets, i);
		if (name && strcmp(field_text(target, "name"), name) != 0)
			continue;
		n_named++;
		request.pid = field_count(target, "pid");
		request.start_ticks = field_count(target, "start_ticks");
		if (may_have_history(target, &request))
			r = explain_process(explanation, arguments, &request, problem);
		/* One process must not cost the overview all the others. */
		if (r == -E2BIG)
			log_warning("process %u is left out: %s", request.pid, problem->text);
		r = r == -E2BIG || r == -ESRCH ? 0 : r;
	}
	if (r < 0 || !name || n_named > 0)
		return r;
	_cleanup_(buffer_deinit) struct buffer hint = { 0 };
	targets_suggest_name(targets, name, &hint);
	return problem_fail(problem, -ESRCH, "'nettracectl ps' lists no process named '%s'%s", name,
			    buffer_string(&hint));
}

static int find_range(const struct arguments *arguments, struct control_history *range,
		      struct problem *problem)
{
	char since[32] = DEFAULT_SINCE;
	uint64_t until_ns;
	if (!arguments->since && arguments->until &&
	    moment_parse(arguments->until, clock_read(CLOCK_REALTIME), 0, &until_ns,
			 &(const char *){ NULL }) == 0)
		snprintf(since, sizeof(since), "@%ju",
			 (uintmax_t)(MAX(until_ns / NS_PER_SECOND, DEFAULT_SECONDS + 1) -
				     DEFAULT_SECONDS));
	return moment_parse_range(arguments->since ?: since, arguments->until, "--",
				  &range->since_unix_ns, &range->until_unix_ns, problem);
}

static int explain_history(struct explanation *explanation, const struct arguments *arguments,
			   struct problem *problem)
{
	struct control_history request = { arguments->target.pid, "", .mode = MODE_WALL };
	int r = find_range(arguments, &request, problem);
	if (r == 0)
		r = request.pid ? explain_process(explanation, arguments, &request, problem)
				: explain_targets(explanation, arguments, request, problem);
	if (r < 0 || explanation->processes)
		return r;
	return problem_fail(
		problem, -ENODATA,
		"nothing was recorded between %s and %s; 'nettracectl ps' shows how much "
		"history there is",
		moment_format(request.since_unix_ns).text,
		moment_format(request.until_unix_ns ?: clock_read(CLOCK_REALTIME)).text);
}

static int run(const struct arguments *arguments, struct problem *problem)
{
	_cleanup_(explanation_deinit) struct explanation explanation = { 0 };
	_cleanup_(buffer_deinit) struct buffer text = { 0 };
	int r = arguments->operands[0] ? explain_file(&explanation, arguments, problem)
				       : explain_history(&explanation, arguments, problem);
	if (r < 0)
		return r;
	json_auto_t *json = explanation_finish(&explanation);
	if (!json)
		return problem_no_memory(problem);
	explanation_print(&text, json);
	r = arguments->given & TAKES(JSON) ? terminal_print_json(json, problem)
					   : terminal_print(&text, problem);
	bool has_findings = json_array_size(explanation.findings) > 0;
	return r < 0 ? r : has_findings && (arguments->given & TAKES(CHECK)) ? EXIT_FINDINGS : 0;
}

const struct command command_why = {
	.name = "why",
	.summary = "Say what went wrong, when, and at which line",
	.synopsis = "[-p PID | -n NAME | FILE] [--since TIME] [--until TIME]",
	.details = "With no process named, it looks at all that you may see, also those that have\n"
		   "gone. Include some quiet time in the range: that is what the rest is held\n"
		   "against. 'nettracectl dump --help' says how to write a TIME.\n",
	.since_help = "where the range starts (default: an hour before its end)",
	.takes = TAKES(PID) | TAKES(NAME) | TAKES(SINCE) | TAKES(UNTIL) | TAKES(APP) |
		 TAKES(NAMES) | TAKES(SYMBOLS) | TAKES(JSON) | TAKES(CHECK),
	.operands = OPERANDS_ANY_FILE,
	.run = run,
};
