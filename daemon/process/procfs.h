/*
 * A process's /proc folder, for this folder's own files. Once its main thread has exited, that
 * folder shows no memory, root or command line, so files come from a thread that is still running.
 */
#pragma once

#include "base/buffer.h"
#include "base/charge.h"
#include "base/memory.h"
#include "daemon/process/credentials.h"

#include <stdatomic.h>

/* Enough for a `status` with the most groups. A longer `cmdline` is cut, with -EFBIG. */
#define PROCFS_MAX_BYTES (1 << 20)
#define DELETED_SUFFIX " (deleted)" /* follows a path that no longer leads to the file */

struct process {
	pid_t pid;
	int folder_fd;
	struct payer payer;
	struct credentials credentials; /* as of process_open() */
	struct charge groups_memory;
	atomic_int memory_fd; /* opened at the first read, since that can block */
	struct target_memory memory;
};

pid_t procfs_pid(const struct process *process);
/* Whether the pid still belongs to this process. */
bool procfs_exists(const struct process *process);
/* -ESRCH once the process has gone. */
int procfs_open(const struct process *process, const char *name, int flags);
/* For a file that may be too large to hold whole. */
int procfs_open_stream(const struct process *process, const char *name, FILE **out);
/* Replaces the contents of `out`, and leaves a NUL after them. */
int procfs_read(const struct process *process, const char *name, struct buffer *out);
int procfs_read_link(const struct process *process, const char *name, char *target, size_t size);
/* As procfs_read(), for what is true of the main thread only, such as the start time. */
int procfs_read_main_thread(const struct process *process, const char *name, struct buffer *out);
/*
 * The user who made the outermost user namespace between the process and the daemon, or NO_USER if
 * it is in the daemon's. That user has every capability in it and in those below it.
 */
uid_t procfs_user_namespace_owner(const struct process *process);
/* The same, for a caller that must tell a failure from the daemon's own namespace. */
int procfs_find_user_namespace_owner(const struct process *process, uid_t *owner);
int procfs_read_credentials(const struct process *process, struct credentials *credentials,
			    uid_t *payer);
/* See credentials_borrow(). */
int procfs_borrow_credentials(const struct process *process, struct borrowed_credentials *borrowed);
