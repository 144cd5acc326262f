/* The program of `record -- COMMAND`. It shares our terminal, and does not outlive us. */
#pragma once

#include "cli/client/targets.h"
#include "cli/commands/family.h"

/* Empty when zeroed. */
struct launch {
	pid_t pid;  /* 0 once it has been waited for */
	int status; /* as a shell would give it */
	uint64_t started_ns;
	struct family family;
};

/* `is_taken`: the trace goes to standard output, so the command's output goes to standard error. */
int launch_start(struct launch *launch, char **argv, bool is_taken, struct problem *problem);
/* Waits until the command, or a process beneath it, can be traced. */
int launch_await_target(struct launch *launch, const char *runtime_dir, json_t **out,
			struct problem *problem);
/* Waits for the command to end by itself, or for an interrupt. */
void launch_await_exit(struct launch *launch);
/* Asks what still runs of the command and beneath it to end, and kills it if it will not. */
void launch_deinit(struct launch *launch);
