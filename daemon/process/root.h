/* Paths inside a process's root, for this folder's own files. */
#pragma once

#include "daemon/process/process.h"

#define ROOT_MAX_DETOURS 40 /* links and ".." in one path */

/* Returns an O_PATH descriptor of whatever `path` leads to. Relative paths start at the root. */
int root_resolve(const struct process *process, const char *path);
/* Opens an O_PATH descriptor for reading, if it is a file whose reads end: -EMEDIUMTYPE if not. */
int root_open_regular(int path_fd);
