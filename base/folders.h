/* Making and listing folders. */
#pragma once

#include "base/cleanup.h"

#include <dirent.h>
#include <sys/stat.h>

DEFINE_CLEANUP(DIR *, closedir)

/* Like `mkdir -p`, but ignores the umask: the folder gets `mode`, and new parents get 0755. */
int folders_make(const char *path, mode_t mode);
