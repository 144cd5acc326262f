/*
 * A process as /proc shows it. The object holds the process's /proc folder open, so it never
 * describes a later owner of the pid. A process lives as long as any of its threads. Paths that it
 * chose are followed with its rights, never with the daemon's. Calls may block on the process
 * unless they say otherwise.
 */
#pragma once

#include "base/charge.h"
#include "base/memory.h"

#include <stdbool.h>
#include <sys/types.h>

#define PROCESS_NAME_MAX 256
#define PROCESS_LABEL_MAX 256
#define PROCESS_COMMAND_LINE_MAX 4096

/* A plain value: it may be copied to any thread. Text is untrusted; absent text is empty. */
struct process_info {
	pid_t pid;	      /* as the daemon sees it */
	pid_t inner_pid;      /* as it sees itself */
	uint64_t start_ticks; /* field 22 of /proc/PID/stat */
	uid_t uid;
	gid_t gid;
	bool owner_may_trace;	     /* the kernel would let `uid` ptrace it */
	int64_t monotonic_offset_ns; /* its CLOCK_MONOTONIC less the host's */
	char name[PROCESS_NAME_MAX]; /* the program: "Shop" for both ./Shop and dotnet Shop.dll */
	char command_line[PROCESS_COMMAND_LINE_MAX];
	char masked_command_line[PROCESS_COMMAND_LINE_MAX]; /* as traces and history hold it */
	char cgroup[1024];				    /* in the unified hierarchy */
	char unit[PROCESS_LABEL_MAX];
	char container_id[65];
	char pod_id[37];
	char pod_name[PROCESS_LABEL_MAX];
	char pod_namespace[64];
	char host[65]; /* the name of the machine, as the daemon sees it */
};

struct buffer;
struct process;

/* Never blocks. -ESRCH if there is no such process. With no ledger, nothing is charged for it. */
int process_open(struct process **out, pid_t pid, struct ledger *ledger);
void process_free(struct process *process);
/*
 * Who is charged for what the daemon spends on the process, as of process_open(): its real user,
 * or the user who made its user namespace, so that subordinate uids get no shares of their own.
 */
struct payer process_payer(const struct process *process);
/* The same for a client, whose socket gives its pid and uid. NO_USER if it has exited since. */
uid_t process_client_payer(pid_t pid, uid_t uid);

int process_describe(const struct process *process, struct process_info *info);
/*
 * Reads uid, gid and owner_may_trace afresh, as they can change at any time. Never blocks. -ESRCH
 * as soon as it starts to exit.
 */
int process_read_owner(const struct process *process, struct process_info *info);
/* Whether that is its effective user. Never blocks, and is far cheaper than reading the owner. */
bool process_runs_as(const struct process *process, uid_t uid);
/* Never blocks. */
int process_read_cgroup(const struct process *process, char *path, size_t size);
/*
 * Appends the path, inside its own root, of Shop.dll for `dotnet Shop.dll`, and else of its
 * executable. A relative argument is taken from the folder that the process is in now. Returns 1
 * for an assembly, and 0 for an executable.
 */
int process_find_program(const struct process *process, struct buffer *path);
/* Never blocks. 0 if it cannot be read. */
uint64_t process_resident_bytes(const struct process *process);
/* From the environment that it started with. -ENOENT if unset. */
int process_getenv(const struct process *process, const char *name, char *value, size_t size);
/* Reads fail with -EFAULT at a bad address, and -ESRCH after exit or exec. */
const struct target_memory *process_memory(const struct process *process);

/* Opens a regular file read-only, as the process would: with its rights, inside its own root. */
int process_open_file(const struct process *process, const char *path);
/* The same in the daemon's root, for a path of which the process chose a part. */
int process_open_host_file(const struct process *process, const char *path);
/* /proc shows a chrooted process's paths from our root: returns the part that is inside its own. */
const char *process_inner_path(const struct process *process, const char *path);
/*
 * Returns a non-blocking connection to the runtime's own diagnostics socket, its peer verified.
 * -ENOENT: it has none. -EPERM: something else has the name. -EAGAIN: its backlog is full.
 */
int process_connect_diagnostics(const struct process *process, const struct process_info *info);
