#include "daemon/process/procfs.h"

#include "base/folders.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>

/* Threads are listed oldest first, and only a process that is ending has many dead ones. */
#define MAX_THREADS_TRIED 16

pid_t procfs_pid(const struct process *process)
{
	return process->pid;
}

bool procfs_exists(const struct process *process)
{
	/* Without AT_EACCESS our capabilities would not count, and hidepid= would hide it. */
	return faccessat(process->folder_fd, "stat", F_OK, AT_EACCESS) == 0;
}

static int last_error(const struct process *process)
{
	int error = errno;
	return error == ENOENT && !procfs_exists(process) ? -ESRCH : -error;
}

/* A thread that has exited has no address space, and so no program. */
static bool thread_has_exited(int folder_fd)
{
	char first;
	return readlinkat(folder_fd, "exe", &first, 1) < 0 && (errno == ENOENT || errno == ESRCH);
}

/* Returns the folder of a thread to use instead of the main one, or -1 for the main one. */
static int open_substitute_thread(const struct process *process)
{
	if (!thread_has_exited(process->folder_fd))
		return -1;
	_cleanup_close_ int tasks_fd =
		openat(process->folder_fd, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_(closedirp) DIR *tasks = tasks_fd < 0 ? NULL : fdopendir(tasks_fd);
	if (!tasks)
		return -1;
	TAKE_FD(tasks_fd);
	struct dirent *entry;
	for (int i = 0; i < MAX_THREADS_TRIED && (entry = readdir(tasks)); i++) {
		if (entry->d_name[0] == '.')
			continue;
		/* Unlike task/TID, this folder has map_files. The tid may have been reused. */
		char path[sizeof("/proc/") + sizeof(entry->d_name)];
		snprintf(path, sizeof(path), "/proc/%s", entry->d_name);
		_cleanup_close_ int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
		if (fd >= 0 && faccessat(dirfd(tasks), entry->d_name, F_OK, AT_EACCESS) == 0 &&
		    !thread_has_exited(fd))
			return TAKE_FD(fd);
	}
	return -1;
}

static int open_in(const struct process *process, int folder_fd, const char *name, int flags)
{
	int fd = openat(folder_fd, name, flags | O_CLOEXEC);
	return fd < 0 ? last_error(process) : fd;
}

int procfs_open(const struct process *process, const char *name, int flags)
{
	_cleanup_close_ int thread_fd = open_substitute_thread(process);
	return open_in(process, thread_fd < 0 ? process->folder_fd : thread_fd, name, flags);
}

int procfs_open_stream(const struct process *process, const char *name, FILE **out)
{
	_cleanup_close_ int fd = procfs_open(process, name, O_RDONLY);
	if (fd < 0)
		return fd;
	if (!(*out = fdopen(fd, "r")))
		return -errno;
	TAKE_FD(fd);
	return 0;
}

/* Takes over `file_fd`, which may be an error. */
static int read_text(int file_fd, struct buffer *out)
{
	_cleanup_close_ int fd = file_fd;
	if (fd < 0)
		return fd;
	buffer_clear(out);
	int r = buffer_read_fd(out, fd, PROCFS_MAX_BYTES);
	buffer_string(out);
	return out->failed ? -ENOMEM : r;
}

int procfs_read(const struct process *process, const char *name, struct buffer *out)
{
	return read_text(procfs_open(process, name, O_RDONLY), out);
}

int procfs_read_main_thread(const struct process *process, const char *name, struct buffer *out)
{
	return read_text(open_in(process, process->folder_fd, name, O_RDONLY), out);
}

int procfs_read_link(const struct process *process, const char *name, char *target, size_t size)
{
	_cleanup_close_ int thread_fd = open_substitute_thread(process);
	ssize_t length =
		readlinkat(thread_fd < 0 ? process->folder_fd : thread_fd, name, target, size);
	if (length < 0)
		return last_error(process);
	if ((size_t)length == size)
		return -ENAMETOOLONG;
	target[length] = 0;
	return 0;
}

int procfs_find_user_namespace_owner(const struct process *process, uid_t *owner)
{
	*owner = NO_USER;
	_cleanup_close_ int fd = procfs_open(process, "ns/user", O_RDONLY);
	/* A kernel without user namespaces has no such file. */
	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	for (;;) {
		uid_t maker;
		if (ioctl(fd, NS_GET_OWNER_UID, &maker) < 0)
			return -errno;
		/* The kernel refuses to go above our own namespace. */
		int parent = ioctl(fd, NS_GET_PARENT);
		if (parent < 0)
			return errno == EPERM ? 0 : -errno;
		*owner = maker;
		close(fd);
		fd = parent;
	}
}

uid_t procfs_user_namespace_owner(const struct process *process)
{
	uid_t owner;
	return procfs_find_user_namespace_owner(process, &owner) < 0 ? NO_USER : owner;
}

/*
 * The capabilities are read before the user namespace. In the other order, a process could enter a
 * namespace in between, and its capabilities there would pass for real ones.
 */
int procfs_read_credentials(const struct process *process, struct credentials *credentials,
			    uid_t *payer)
{
	_cleanup_(buffer_deinit) struct buffer status = { 0 };
	uid_t maker, real;
	int r = procfs_read(process, "status", &status);
	if (r < 0)
		return r;
	if (sscanf(strstr(buffer_string(&status), "\nUid:") ?: "", " Uid: %u", &real) != 1)
		return -EBADMSG;
	bool in_ours = procfs_find_user_namespace_owner(process, &maker) == 0 && maker == NO_USER;
	*payer = maker == NO_USER || maker == 0 ? real : maker;
	return credentials_parse(credentials, buffer_string(&status), in_ours);
}

int procfs_borrow_credentials(const struct process *process, struct borrowed_credentials *borrowed)
{
	/* Only an exec could change its rights, and the old program's paths get no new ones. */
	if (!process->credentials.can_change)
		return credentials_borrow(borrowed, &process->credentials);
	_cleanup_(credentials_deinit) struct credentials current = { 0 };
	int r = procfs_read_credentials(process, &current, &(uid_t){ 0 });
	return r < 0 ? r : credentials_borrow(borrowed, &current);
}
