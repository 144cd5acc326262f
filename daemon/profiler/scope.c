#include "daemon/profiler/scope.h"

#include <fnmatch.h>
#include <string.h>

static bool is_within_any(const char *cgroup, char *const *parents, size_t n_parents)
{
	for (size_t i = 0; i < n_parents; i++) {
		size_t length = strlen(parents[i]);
		while (length > 0 && parents[i][length - 1] == '/')
			length--;
		if (!strncmp(cgroup, parents[i], length) &&
		    (!cgroup[length] || cgroup[length] == '/'))
			return true;
	}
	return false;
}

bool scope_names_pid(const struct scope *scope, pid_t pid)
{
	for (size_t i = 0; i < scope->n_pids; i++)
		if (scope->pids[i] == pid)
			return true;
	return false;
}

bool scope_holds_cgroup(const struct scope *scope, const char *cgroup)
{
	return is_within_any(cgroup, scope->cgroups, scope->n_cgroups);
}

bool scope_may_reach(const struct scope *scope, pid_t pid)
{
	return scope->n_pids == 0 || scope->n_cgroups > 0 || scope_names_pid(scope, pid);
}

bool scope_reaches(const struct scope *scope, pid_t pid, const struct process *process)
{
	if (scope->n_cgroups == 0 || scope_names_pid(scope, pid))
		return scope_may_reach(scope, pid);
	char cgroup[sizeof(((struct process_info *)0)->cgroup)];
	return process_read_cgroup(process, cgroup, sizeof(cgroup)) >= 0 &&
	       scope_holds_cgroup(scope, cgroup);
}

static bool selector_matches(const struct selector *selector, const struct process_info *info)
{
	for (size_t i = 0; i < selector->n_names; i++)
		if (!fnmatch(selector->names[i], info->name, FNM_CASEFOLD))
			return true;
	for (size_t i = 0; i < selector->n_users; i++)
		if (selector->users[i] == info->uid)
			return true;
	return is_within_any(info->cgroup, selector->cgroups, selector->n_cgroups);
}

bool scope_selects(const struct scope *scope, const struct process_info *info)
{
	const struct selector *include = &scope->include;
	bool includes_all = include->n_names + include->n_users + include->n_cgroups == 0;
	return (includes_all || selector_matches(include, info)) &&
	       !selector_matches(&scope->exclude, info);
}
