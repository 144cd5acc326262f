#pragma once

#include "base/cleanup.h"

#include <dirent.h>
#include <sys/stat.h>

DEFINE_CLEANUP(DIR *, closedir)

/* Makes what is missing of a path, whatever the umask: the folder with `mode`, its parents 0755. */
int folders_make(const char *path, mode_t mode);
