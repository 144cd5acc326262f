/* Acts on an examination: adds, updates or lets go of a target, and tells the log why not. */
#pragma once

#include "daemon/profiler/examination.h"
#include "daemon/profiler/lifecycle.h"
#include "daemon/profiler/scope.h"

/* Set `targets` and zero the rest. */
struct admission {
	struct target_set *targets;
	const struct scope *scope;
	/* When each pid of the scope was first named. A process that started later is not meant. */
	struct map named_pids;
	struct map explained_pids; /* named pids that the log has already spoken of */
};

void admission_deinit(struct admission *admission);
/* The scope is borrowed until the next call. */
void admission_set_scope(struct admission *admission, const struct scope *scope);
/*
 * Takes what it needs from the examination. -EAGAIN: the process must be examined again. -ENOSPC,
 * -EDQUOT: its user has no room for it.
 */
int admission_decide(struct admission *admission, struct examination *examination);
/* Logs why a process is not traced, unless it has merely exited or has no runtime. */
void admission_explain(struct admission *admission, pid_t pid, int error);
