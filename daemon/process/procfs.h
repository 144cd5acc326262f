/* A process's /proc folder, for this folder's own files. */
#pragma once

#include "base/buffer.h"
#include "daemon/process/process.h"

/* The largest is `environ`, which the kernel keeps under 6 MB at exec. */
#define PROCFS_MAX_BYTES (8 << 20)

pid_t procfs_pid(const struct process *process);
/* Whether the pid still belongs to this process. */
bool procfs_exists(const struct process *process);
/* -ESRCH once the process has gone. */
int procfs_open(const struct process *process, const char *name, int flags);
/* Replaces the contents of `out`, and leaves a NUL after them. */
int procfs_read(const struct process *process, const char *name, struct buffer *out);
int procfs_read_link(const struct process *process, const char *name, char *target, size_t size);
/* See process_payer(). */
uid_t procfs_paying_user(const struct process *process);
