/*
 * The runtime folder. Everything is made in a private folder inside it, and then hard-linked to its
 * public name. So a name appears only once its socket listens, never replaces another, and is known
 * to be ours, even after a crash, by having the same inode as a private one.
 */
#pragma once

#include "base/cleanup.h"

#include <stdbool.h>

struct runtime_dir;

/* Makes and locks the folder, and clears what an earlier daemon left. Logs the cause of a failure.
 */
int runtime_dir_open(struct runtime_dir **out, const char *path);
void runtime_dir_free(struct runtime_dir *folder);
/* Empties the folder and takes whatever its path leads to now, making it if it has been deleted. */
int runtime_dir_reopen(struct runtime_dir *folder);
/* Whether the removal of this public name, just now, was of something that is still in use. */
bool runtime_dir_misses(const struct runtime_dir *folder, const char *name);
/* Whether the public name exists, no matter whose it is. */
bool runtime_dir_has(const struct runtime_dir *folder, const char *name);
/* The path is absolute. */
const char *runtime_dir_path(const struct runtime_dir *folder);

/* Returns a listening socket that is known as `name`, but not yet public. */
int runtime_dir_make_socket(struct runtime_dir *folder, const char *name);
int runtime_dir_make_link(struct runtime_dir *folder, const char *name, const char *destination);
/* Gives what is known as `existing` a second private name. */
int runtime_dir_make_alias(struct runtime_dir *folder, const char *name, const char *existing);
/* -EEXIST: the public name is someone else's. */
int runtime_dir_publish(struct runtime_dir *folder, const char *name);
/* Removes the private name, and the public one if it is still ours. */
void runtime_dir_remove(struct runtime_dir *folder, const char *name);
