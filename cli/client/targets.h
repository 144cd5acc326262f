/* Reading the daemon's JSON, which docs/protocol.md describes. */
#pragma once

#include "cli/client/client.h"

/* A process, as -p or -n names it. */
struct target_choice {
	uint32_t pid;
	const char *name;
};

/* Follows a path such as "history.bytes". What is absent is NULL, "" or 0. */
json_t *field(const json_t *object, const char *path);
const char *field_text(const json_t *object, const char *path);
uint64_t field_count(const json_t *object, const char *path);
double field_number(const json_t *object, const char *path);

/* The array of targets. */
int targets_list(const char *runtime_dir, json_t **out, struct problem *problem);
bool targets_is_traceable(const json_t *target);
/* The one chosen process, if it can be traced now; else -ESRCH, or -EINVAL if there are several. */
int targets_find_live(const char *runtime_dir, const struct target_choice *choice, json_t **out,
		      struct problem *problem);
