/*
 * Follows paths that a process chose, for this folder's own files. Whatever links and mounts it has
 * made, a path stays inside the process's root and reaches only what the process itself could.
 */
#pragma once

#include "daemon/process/credentials.h"
#include "daemon/process/process.h"

/*
 * Returns an O_PATH descriptor of whatever `path` leads to. Relative paths start at the root. The
 * thread keeps the process's credentials until the caller returns them, after opening the file. A
 * daemon that cannot take the process's ids reaches only what everyone may read.
 */
int root_resolve(const struct process *process, const char *path,
		 struct borrowed_credentials *borrowed);
/* The same with the daemon's own rights. Nothing may be read from what it leads to. */
int root_resolve_as_daemon(const struct process *process, const char *path);
/* Opens an O_PATH descriptor for reading. -EMEDIUMTYPE unless it is an ordinary file. */
int root_open_regular(int path_fd);
