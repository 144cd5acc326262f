#include "cli/client/targets.h"

#include <signal.h>

#define LISTED_MAX 12

json_t *field(const json_t *object, const char *path)
{
	for (;; path++) {
		size_t length = strcspn(path, ".");
		json_t *value = json_object_getn(object, path, length);
		path += length;
		if (!*path)
			return json_is_null(value) ? NULL : value;
		object = value;
	}
}

const char *field_text(const json_t *object, const char *path)
{
	return json_string_value(field(object, path)) ?: "";
}

uint64_t field_count(const json_t *object, const char *path)
{
	return (uint64_t)json_integer_value(field(object, path));
}

double field_number(const json_t *object, const char *path)
{
	return json_number_value(field(object, path));
}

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

int targets_find_live(const char *runtime_dir, const struct target_choice *choice, json_t **out,
		      struct problem *problem)
{
	json_auto_t *targets = NULL;
	int r = targets_list(runtime_dir, &targets, problem);
	if (r < 0)
		return r;

	_cleanup_(buffer_deinit) struct buffer matches = { 0 };
	json_t *target, *live = NULL, *first = NULL;
	size_t i, n_live = 0;
	json_array_foreach(targets, i, target) {
		if (!is_chosen(target, choice))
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
			     : explain_absence(targets, choice, problem);
	*out = json_incref(live);
	return 0;
}
