#include "base/clock.h"
#include "base/log.h"
#include "cli/analysis/inquiry.h"
#include "cli/commands/commands.h"
#include "cli/commands/loading.h"
#include "cli/commands/page_file.h"
#include "cli/commands/range.h"
#include "cli/format/render.h"
#include "cli/io/moment.h"
#include "cli/io/terminal.h"
#include "cli/profile/symbol_folders.h"

#define DEFAULT_SPAN_NS (3600 * NS_PER_SECOND)
#define MAX_NOTICES 10
#define EXIT_FINDINGS 3

static struct evidence evidence_of(const struct arguments *arguments)
{
	const char *folder = arguments->runtime_dir;
	return (struct evidence){ arguments->operands[0],
				  strcmp(folder, DEFAULT_RUNTIME_DIR) ? folder : NULL,
				  arguments->view.app, arguments->symbols.values,
				  arguments->symbols.count };
}

static int explain_source(struct explanation *explanation, const struct arguments *arguments,
			  struct sink *sink, uint32_t source, struct problem *problem)
{
	const struct evidence evidence = evidence_of(arguments);
	_cleanup_(profile_freep) struct profile *profile = NULL;
	_cleanup_(verdict_deinit) struct verdict verdict = { 0 };
	int r = loader_take_profile(sink->loader, source, &sink->view, &profile, problem);
	if (r < 0)
		return r == -ENODATA ? 0 : r;
	r = verdict_make(&verdict, profile, &evidence);
	verdict.profile = arguments->outputs.count > 0 ? TAKE_PTR(profile) : NULL;
	return r < 0 || explanation_add(explanation, &verdict) < 0 ? problem_no_memory(problem) : 0;
}

static int explain_file(struct explanation *explanation, const struct arguments *arguments,
			struct problem *problem)
{
	const char *name = arguments->operands[0];
	const struct arguments analysis = loading_for_analysis(arguments);
	_cleanup_(sink_deinit) struct sink sink = {
		.options = { .with_timeline = TIMELINE_FINE, .keeps_processes_apart = true },
	};
	int r = loading_read_file(&sink, &analysis, name, problem);
	if (r < 0)
		return r;
	size_t n_sources = loader_provenance(sink.loader)->n_sources;
	if (n_sources == 0 || loader_summary(sink.loader)->n_causes == 0)
		return problem_fail(
			problem, -ENODATA,
			"%s has no causes; take one with 'nettracectl dump' or 'record', or use "
			"'report' if it is of a browser",
			name);
	for (uint32_t source = 0; source < n_sources && r == 0; source++)
		r = explain_source(explanation, arguments, &sink, source, problem);
	if (r == 0 && explanation->count == 0)
		return problem_fail(problem, -ENODATA, "nothing was recorded in that part of %s",
				    name);
	return r == 0 && explanation_finish(explanation) < 0 ? problem_no_memory(problem) : r;
}

static int find_range(const struct arguments *arguments, struct inquiry *inquiry,
		      struct problem *problem)
{
	uint64_t now_ns = clock_read(CLOCK_REALTIME), end_ns = now_ns;
	int r = arguments->until && !arguments->since
			? moment_parse_option("--until", arguments->until, now_ns, 0, &end_ns,
					      problem)
			: 0;
	uint64_t since_ns = MAX(MIN(end_ns, now_ns), 2 * DEFAULT_SPAN_NS) - DEFAULT_SPAN_NS;
	return r
		       ?: range_of_history(arguments, moment_format_exactly(since_ns).text,
					   &inquiry->since_unix_ns, &inquiry->until_unix_ns,
					   problem);
}

static int explain_history(struct explanation *explanation, const struct arguments *arguments,
			   struct problem *problem)
{
	struct inquiry inquiry = { .runtime_dir = arguments->runtime_dir,
				   .processes = arguments->processes,
				   .view = arguments->view,
				   .evidence = evidence_of(arguments),
				   .max_items = PROFILE_MAX_ITEMS,
				   .client_fd = -1,
				   .keeps_profiles = arguments->outputs.count > 0,
				   .shows_progress = true };
	_cleanup_(symbol_folders_freep) struct symbol_folders *symbols = NULL;
	int r = symbol_folders_open(&symbols, arguments->symbols.values, arguments->symbols.count,
				    problem)
			?: find_range(arguments, &inquiry, problem);
	inquiry.view.symbols = symbols;
	return r ?: inquiry_explain(&inquiry, explanation, problem);
}

/* Replicas and restarts repeat each other's notices. */
static void warn_of_notices(const struct arguments *arguments, const json_t *processes)
{
	json_auto_t *seen = json_object();
	bool has_start_up = false;
	size_t i, k;
	json_t *process, *notice;
	json_array_foreach(processes, i, process) {
		has_start_up |= field(process, "start_up") != NULL;
		json_array_foreach(field(process, "notices"), k, notice) {
			const char *text = json_string_value(notice) ?: "";
			if (json_object_get(seen, text) || json_object_size(seen) > MAX_NOTICES)
				continue;
			json_object_set_new(seen, text, json_true());
			if (json_object_size(seen) > MAX_NOTICES)
				log_warning("--json has more notices");
			else
				log_warning("%s (%ju): %s", field_text(process, "name"),
					    (uintmax_t)field_count(process, "pid"), text);
		}
	}
	if (range_is_from_start(arguments) && !has_start_up)
		log_warning("the start itself was not recorded, or has been removed, so this is "
			    "from the first sample on");
}

static int run(const struct arguments *arguments, struct problem *problem)
{
	_cleanup_(explanation_deinit) struct explanation explanation = { 0 };
	_cleanup_(output_deinit) struct output output = { .fd = -1 };
	_cleanup_(buffer_deinit) struct buffer text = { 0 }, page = { 0 };
	int r = page_file_open(&output, arguments, problem);
	if (r == 0)
		r = arguments->operands[0] ? explain_file(&explanation, arguments, problem)
					   : explain_history(&explanation, arguments, problem);
	if (r < 0)
		return r;
	const json_t *json = explanation.json;
	warn_of_notices(arguments, field(json, "processes"));
	explanation_print(&text, json, range_is_from_start(arguments));
	r = arguments->given & TAKES(JSON) ? terminal_print_json(json, problem)
					   : terminal_print(&text, problem);
	if (r == 0 && output.fd >= 0)
		r = page_file_write(&output, format_incident(&page, json, explanation.profiles),
				    &page, problem);
	bool has_findings = json_array_size(field(json, "findings")) > 0;
	return r < 0 ? r : has_findings && (arguments->given & TAKES(CHECK)) ? EXIT_FINDINGS : 0;
}

const struct command command_why = {
	.name = "why",
	.summary = "Say what went wrong, when, and at which line",
	.synopsis = "[FILE] [-p PID | -n NAME]... [--since TIME] [--until TIME] [-o FILE.html]",
	.details = "With no process named, it looks at all that you may see, also those that have\n"
		   "gone. Include some quiet time in the range: that is what the rest is held\n"
		   "against. '--since start' adds the steps of the process's start-up.\n"
		   "'nettracectl dump --help' says how to write a TIME.\n",
	.since_help = "where the range starts (default: an hour before its end)",
	.takes = TAKES_PART | TAKES(OUTPUT) | TAKES(APP) | TAKES(NAMES) | TAKES(SYMBOLS) |
		 TAKES(JSON) | TAKES(CHECK),
	.operands = OPERANDS_ANY_FILE,
	.takes_several = true,
	.run = run,
};
