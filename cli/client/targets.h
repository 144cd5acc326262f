/* Reading the daemon's JSON, which docs/reference/protocol.md describes. */
#pragma once

#include "cli/client/client.h"
#include "cli/io/json.h"

/* A process, as -p or -n names it. */
struct target_choice {
	uint32_t pid;
	const char *name;
};

/* The array of targets. */
int targets_list(const char *runtime_dir, json_t **out, struct problem *problem);
bool targets_is_traceable(const json_t *target);
/*
 * The name of the target that `typed` stands for: the same name, or else the one that differs only
 * by a folder, ".dll", ".exe" or letter case. The result points into `targets`, or is `typed` if no
 * target fits. -EINVAL if several different names do.
 */
int targets_resolve_name(const json_t *targets, const char *typed, const char **name,
			 struct problem *problem);
/* Appends "; did you mean ...?" if some target's name contains what was typed, or the reverse. */
void targets_suggest_name(const json_t *targets, const char *typed, struct buffer *out);
/*
 * Makes an array of the targets that `processes` stands for, or of all if that is empty. A pid
 * means the newest that had it, unless `start_ticks` picks another. Names are resolved as above, in
 * place. -ESRCH if one fits nothing; the message then begins with `lister`.
 */
int targets_choose(const json_t *targets, struct control_processes *processes, uint64_t start_ticks,
		   const char *lister, json_t **out, struct problem *problem);
/* The one chosen process, if it can be traced now; else -ESRCH, or -EINVAL if there are several. */
int targets_find_live(const char *runtime_dir, const struct target_choice *typed, json_t **out,
		      struct problem *problem);
