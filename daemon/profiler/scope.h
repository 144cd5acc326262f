/* Which processes the daemon may read at all, and which of those it traces. */
#pragma once

#include "daemon/process/process.h"

/* Matches a process that any one of its entries matches. */
struct selector {
	char **names; /* shell patterns, in any letter case */
	size_t n_names;
	uid_t *users;
	size_t n_users;
	char **cgroups; /* paths in the unified hierarchy, each with all below it */
	size_t n_cgroups;
};

struct scope {
	/* With either of these, no other process is read at all. */
	pid_t *pids;
	size_t n_pids;
	char **cgroups;
	size_t n_cgroups;

	struct selector include; /* empty: everything */
	struct selector exclude; /* wins over include */
};

bool scope_names_pid(const struct scope *scope, pid_t pid);
bool scope_holds_cgroup(const struct scope *scope, const char *cgroup);
/* False where the pid alone rules a process out. */
bool scope_may_reach(const struct scope *scope, pid_t pid);
/* The first check, before anything else is read of the process. Never blocks. */
bool scope_reaches(const struct scope *scope, pid_t pid, const struct process *process);
bool scope_selects(const struct scope *scope, const struct process_info *info);
