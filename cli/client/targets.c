#include "cli/client/targets.h"

#include "base/log.h"

#include <signal.h>

#define LISTED_MAX 12

int targets_list(const char *runtime_dir, json_t **out, struct problem *problem)
{
	json_auto_t *reply = NULL;
	int r = client_query(runtime_dir, CONTROL_TARGETS, &reply, problem);
	if (r == 0)
		*out = json_incref(field(reply, "targets"));
	return r;
}

static bool is_in_state(const json_t *target, const char *state)
{
	return !strcmp(field_text(target, "state"), state);
}

bool targets_is_traceable(const json_t *target)
{
	return is_in_state(target, "ready") || is_in_state(target, "stalled");
}

/* `ps` calls both /srv/Shop and `dotnet /srv/Shop.dll` Shop. */
static void strip_folder_and_extension(const char *typed, char bare[NAME_MAX + 1])
{
	snprintf(bare, NAME_MAX + 1, "%s", basename(typed));
	char *extension = strrchr(bare, '.');
	if (extension && extension > bare &&
	    (!strcasecmp(extension, ".dll") || !strcasecmp(extension, ".exe")))
		*extension = 0;
}

int targets_resolve_name(const json_t *targets, const char *typed, const char **name,
			 struct problem *problem)
{
	char bare[NAME_MAX + 1];
	strip_folder_and_extension(typed, bare);
	const char *same_case = NULL, *any_case = NULL, *rival = NULL;
	size_t i;
	json_t *target;
	*name = typed;
	json_array_foreach(targets, i, target) {
		const char *candidate = field_text(target, "name");
		if (!strcmp(candidate, typed))
			return 0;
		if (strcasecmp(candidate, bare) != 0)
			continue;
		if (!strcmp(candidate, bare))
			same_case = candidate;
		if (any_case && strcmp(any_case, candidate) != 0)
			rival = any_case;
		any_case = candidate;
	}
	if (!same_case && rival)
		return problem_fail(
			problem, -EINVAL,
			"'%s' could mean %s or %s; write the name as 'nettracectl ps' does", typed,
			rival, any_case);
	if (any_case) {
		*name = same_case ?: any_case;
		log_info("taking '%s' to mean %s", typed, *name);
	}
	return 0;
}

void targets_suggest_name(const json_t *targets, const char *typed, struct buffer *out)
{
	char bare[NAME_MAX + 1];
	strip_folder_and_extension(typed, bare);
	size_t i;
	json_t *target;
	const char *nearest = NULL;
	json_array_foreach(targets, i, target) {
		const char *name = field_text(target, "name");
		if (!strcmp(name, typed))
			return;
		if (!nearest && *name && *bare &&
		    (strcasestr(name, bare) || strcasestr(bare, name)))
			nearest = name;
	}
	if (nearest)
		buffer_printf(out, "; did you mean %.64s?", nearest);
}

static int mark_chosen(const json_t *targets, struct control_process *process, uint64_t start_ticks,
		       const char *lister, bool *is_marked, struct problem *problem)
{
	if (!process->pid &&
	    targets_resolve_name(targets, process->name, &process->name, problem) < 0)
		return -EINVAL;
	size_t i, newest = SIZE_MAX;
	json_t *target;
	json_array_foreach(targets, i, target) {
		if (process->pid ? field_count(target, "pid") != process->pid
				 : strcmp(field_text(target, "name"), process->name) != 0)
			continue;
		if (start_ticks && field_count(target, "start_ticks") != start_ticks)
			continue;
		is_marked[i] |= !process->pid;
		if (newest == SIZE_MAX ||
		    field_time(target, "history.oldest_time") >
			    field_time(json_array_get(targets, newest), "history.oldest_time"))
			newest = i;
	}
	if (newest != SIZE_MAX) {
		is_marked[newest] = true;
		return 0;
	}
	if (process->pid)
		return problem_fail(problem, -ESRCH, "%s no process with pid %u", lister,
				    process->pid);
	_cleanup_(buffer_deinit) struct buffer hint = { 0 };
	targets_suggest_name(targets, process->name, &hint);
	return problem_fail(problem, -ESRCH, "%s no process named '%s'%s", lister, process->name,
			    buffer_string(&hint));
}

int targets_choose(const json_t *targets, struct control_processes *processes, uint64_t start_ticks,
		   const char *lister, json_t **out, struct problem *problem)
{
	_cleanup_free_ bool *is_marked = calloc(json_array_size(targets) + 1, sizeof(*is_marked));
	json_auto_t *chosen = json_array();
	int r = is_marked && chosen ? 0 : problem_no_memory(problem);
	for (size_t i = 0; i < processes->count && r == 0; i++)
		r = mark_chosen(targets, &processes->items[i], start_ticks, lister, is_marked,
				problem);
	for (size_t i = 0; i < json_array_size(targets) && r == 0; i++)
		if ((processes->count == 0 || is_marked[i]) &&
		    json_array_append(chosen, json_array_get(targets, i)) < 0)
			r = problem_no_memory(problem);
	*out = r == 0 ? TAKE_PTR(chosen) : NULL;
	return r;
}

static bool is_chosen(const json_t *target, const struct target_choice *choice)
{
	return choice->name ? !strcmp(field_text(target, "name"), choice->name)
			    : field_count(target, "pid") == choice->pid;
}

static void append_listed(struct buffer *out, size_t index, const json_t *target)
{
	if (index < LISTED_MAX)
		buffer_printf(out, "%s%.64s (%ju)", index ? ", " : "", field_text(target, "name"),
			      (uintmax_t)field_count(target, "pid"));
	else if (index == LISTED_MAX)
		buffer_puts(out, ", ...");
}

static int explain_absence(const json_t *targets, const struct target_choice *choice,
			   struct problem *problem)
{
	const char *hint = geteuid() == 0 ? "" : "; other users' processes need sudo";
	if (!choice->name && kill((pid_t)choice->pid, 0) < 0 && errno == ESRCH)
		return problem_fail(problem, -ESRCH,
				    "there is no process %u; 'nettracectl ps' lists the targets",
				    choice->pid);
	if (!choice->name)
		return problem_fail(problem, -ESRCH,
				    "process %u is not a .NET process that nettraced captures; "
				    "'nettracectl ps' lists those%s",
				    choice->pid, hint);

	_cleanup_(buffer_deinit) struct buffer known = { 0 };
	size_t i, n_known = 0;
	json_t *target;
	json_array_foreach(targets, i, target)
		if (targets_is_traceable(target))
			append_listed(&known, n_known++, target);
	return problem_fail(problem, -ESRCH, "no running target is named '%s'; %s%s%s",
			    choice->name, n_known ? "these are running: " : "none is running",
			    buffer_string(&known), hint);
}

static int explain_state(const json_t *target, struct problem *problem)
{
	const char *name = field_text(target, "name");
	uintmax_t pid = field_count(target, "pid");
	if (is_in_state(target, "exited"))
		return problem_fail(
			problem, -ESRCH,
			"%s (%ju) has exited; 'nettracectl dump -p %ju' gives its history", name,
			pid, pid);
	if (is_in_state(target, "starting"))
		return problem_fail(problem, -ESRCH,
				    "%s (%ju) is still starting its runtime; try again", name, pid);
	return problem_fail(problem, -ESRCH, "%s (%ju) cannot be traced: %s", name, pid,
			    field_text(target, "reason"));
}

int targets_find_live(const char *runtime_dir, const struct target_choice *typed, json_t **out,
		      struct problem *problem)
{
	json_auto_t *targets = NULL;
	struct target_choice choice = *typed;
	int r = targets_list(runtime_dir, &targets, problem);
	if (r == 0 && typed->name)
		r = targets_resolve_name(targets, typed->name, &choice.name, problem);
	if (r < 0)
		return r;

	_cleanup_(buffer_deinit) struct buffer matches = { 0 };
	json_t *target, *live = NULL, *first = NULL;
	size_t i, n_live = 0;
	json_array_foreach(targets, i, target) {
		if (!is_chosen(target, &choice))
			continue;
		first = first ?: target;
		if (targets_is_traceable(target))
			append_listed(&matches, n_live++, live = target);
	}
	if (n_live > 1)
		return problem_fail(problem, -EINVAL,
				    "%zu processes have that name: %s. Choose one with -p", n_live,
				    buffer_string(&matches));
	if (!live)
		return first ? explain_state(first, problem)
			     : explain_absence(targets, &choice, problem);
	*out = json_incref(live);
	return 0;
}
