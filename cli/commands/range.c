#include "cli/commands/range.h"

#include "base/clock.h"
#include "cli/io/moment.h"

bool range_is_from_start(const struct arguments *arguments)
{
	return arguments->since && !strcasecmp(arguments->since, RANGE_SINCE_START);
}

/* Of several processes, it is the start of the oldest that still runs, or else of the newest. */
static int find_start(const struct arguments *arguments, uint64_t *start_ns,
		      struct problem *problem)
{
	struct control_processes processes = arguments->processes;
	json_auto_t *targets = NULL, *chosen = NULL;
	int r = targets_list(arguments->runtime_dir, &targets, problem);
	r = r ?: targets_choose(targets, &processes, 0, "'nettracectl ps' lists", &chosen, problem);
	uint64_t oldest_running_ns = UINT64_MAX, newest_ns = 0;
	size_t i;
	json_t *target;
	json_array_foreach(chosen, i, target) {
		uint64_t first_ns = field_time(target, "history.oldest_time");
		newest_ns = MAX(newest_ns, first_ns);
		if (first_ns && targets_is_traceable(target))
			oldest_running_ns = MIN(oldest_running_ns, first_ns);
	}
	if (r == 0 && newest_ns == 0)
		return problem_fail(problem, -ENODATA,
				    "nothing was recorded; 'nettracectl ps' shows what there is");
	/* The listing's times are rounded, and the first sample must not be missed. */
	*start_ns = MIN(oldest_running_ns, newest_ns) - NS_PER_MS;
	return r;
}

int range_of_history(const struct arguments *arguments, const char *default_since,
		     uint64_t *since_unix_ns, uint64_t *until_unix_ns, struct problem *problem)
{
	uint64_t start_ns = 0;
	int r = range_is_from_start(arguments) ? find_start(arguments, &start_ns, problem) : 0;
	return r ?: moment_parse_range(start_ns ? moment_format_exactly(start_ns).text
						: arguments->since ?: default_since,
				       arguments->until, "--", since_unix_ns, until_unix_ns, problem);
}

static int choose_processes(const struct arguments *arguments, const struct loader *whole,
			    struct control_processes *processes, struct buffer *names,
			    struct problem *problem)
{
	const struct provenance *provenance = loader_provenance(whole);
	json_auto_t *targets = json_array(), *chosen = NULL;
	for (size_t i = 0; i < provenance->n_sources; i++) {
		const struct profile_source *source = &provenance->sources[i].source;
		if (json_array_append_new(targets, json_pack("{so sI}", "name",
							     json_text_or_null(source->name), "pid",
							     (json_int_t)source->pid)) < 0)
			return problem_no_memory(problem);
	}
	*processes = arguments->processes;
	int r = targets_choose(targets, processes, 0, "the file lists", &chosen, problem);
	/* The names point into `targets`, which is about to go. */
	for (size_t i = 0; i < processes->count && r == 0; i++)
		buffer_append(names, processes->items[i].name ?: "",
			      strlen(processes->items[i].name ?: "") + 1);
	if (names->failed)
		return problem_no_memory(problem);
	for (size_t i = 0, at = 0; i < processes->count && r == 0; i++) {
		processes->items[i].name = (const char *)names->bytes + at;
		at += strlen(processes->items[i].name) + 1;
	}
	return r;
}

int range_of_file(const struct arguments *arguments, const char *name, const struct loader *whole,
		  struct loader_options *options, struct buffer *names, struct problem *problem)
{
	const struct loader_summary *summary = loader_summary(whole);
	uint64_t start_ns = summary->start_unix_ns, end_ns = start_ns + summary->duration_ns + 1;
	const char *since = range_is_from_start(arguments) ? NULL : arguments->since;
	uint64_t *since_ns = &options->since_unix_ns, *until_ns = &options->until_unix_ns;
	int r = since ? moment_parse_option("--since", since, end_ns, 0, since_ns, problem) : 0;
	if (r == 0 && arguments->until)
		r = moment_parse_option("--until", arguments->until, end_ns, MIN(*since_ns, end_ns),
					until_ns, problem);
	if (r < 0)
		return r;
	if (*until_ns && *until_ns <= *since_ns)
		return problem_fail(problem, -EINVAL, "--until (%s) must come after --since (%s)",
				    moment_format(*until_ns).text, moment_format(*since_ns).text);
	if (*since_ns >= end_ns || (*until_ns && *until_ns <= start_ns))
		return problem_fail(problem, -ENODATA,
				    "nothing was recorded in that range; %s is from %s to %s", name,
				    moment_format(start_ns).text, moment_format(end_ns).text);
	return choose_processes(arguments, whole, &options->processes, names, problem);
}
