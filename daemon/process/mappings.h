/* A process's address space, and the files behind it. */
#pragma once

#include "daemon/process/process.h"

#define PROCESS_MAX_MAPPINGS (1 << 20)

struct mapping {
	uint64_t start, end, offset;
	dev_t device;
	uint64_t inode; /* 0 without a file */
	bool executable, shared;
	bool deleted;	  /* or replaced: `path` no longer leads to it */
	const char *path; /* "[vdso]" and the like too; empty if anonymous */
};

/* The mapping is borrowed. Any result but 0 ends the walk. */
typedef int mapping_visitor(void *userdata, const struct mapping *mapping);

/*
 * Visits mappings in address order. Returns the visitor's last result, -ESRCH if the process has
 * gone, or -E2BIG past PROCESS_MAX_MAPPINGS.
 */
int process_visit_mappings(const struct process *process, mapping_visitor *visit, void *userdata);
/*
 * Opens the very file that is mapped, read-only, and never one that has taken its name. A deleted
 * file other than the program itself needs CAP_CHECKPOINT_RESTORE, and gives -ESTALE without it.
 */
int process_open_mapping(const struct process *process, const struct mapping *mapping);

/* Bytes of mapped code, or 0 once the process has gone: a cheap sign that mappings changed. */
uint64_t process_code_size(const struct process *process);

/* Parses one line of /proc/PID/maps in place. */
int mapping_parse(char *line, struct mapping *mapping);
