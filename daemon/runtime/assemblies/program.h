/*
 * The files of the application that a process runs: its entry assembly and its deps.json, which
 * lie side by side, or else inside the executable of a single-file program.
 *
 * They are found from the command line, because a new process is described before the runtime has
 * loaded them. An entry assembly that is loaded is read from memory: its file may be a later build.
 */
#pragma once

#include "base/buffer.h"
#include "daemon/process/process.h"

#define PROGRAM_MAX_DEPENDENCY_BYTES (2 << 20)
#define PROGRAM_MAX_HOST_BYTES (32 << 20) /* of an executable, searched for a bundle's address */

/* Empty when only the first two members are set. It is filled in at its first use. */
struct program {
	const struct process *process;
	const struct target_memory *memory;
	bool searched;
	struct buffer stem; /* "/app/Shop" */
	bool is_bundle;
	uint64_t bundled_offset, bundled_size; /* of deps.json */
	char build[128];
};

void program_deinit(struct program *program);

/* "1.4.0+9fceb02 (MVID)", "bundle ID" for a single-file program, or empty. */
const char *program_build(struct program *program);
/* A path in the folder of a single-file program, or NULL if it is not one. */
const char *program_bundle_path(struct program *program);
int program_read_dependencies(struct program *program, struct buffer *json);
