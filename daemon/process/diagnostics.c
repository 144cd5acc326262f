/* The way to a runtime's own socket, TMPDIR/dotnet-diagnostic-PID-KEY-socket. */
#include "daemon/process/procfs.h"
#include "daemon/process/root.h"

#include "base/folders.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define MAX_FOLDER_ENTRIES 100000

static int open_temporary_folder(const struct process *process)
{
	char folder[PATH_MAX] = "", current[PATH_MAX] = "", path[2 * PATH_MAX];
	int r = process_getenv(process, "TMPDIR", folder, sizeof(folder));
	if (r < 0 && r != -ENOENT)
		return r;
	if (!folder[0])
		return root_resolve(process, "/tmp");
	if (folder[0] == '/')
		return root_resolve(process, folder);

	r = procfs_read_link(process, "cwd", current, sizeof(current));
	if (r < 0)
		return r;
	snprintf(path, sizeof(path), "%s/%s", process_inner_path(process, current), folder);
	return root_resolve(process, path);
}

/* -EPERM if what has that name is not the process's own socket. */
static int connect_to(const struct process *process, const struct process_info *info, int folder_fd,
		      const char *name)
{
	struct stat file;
	_cleanup_close_ int path_fd = openat(folder_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (path_fd < 0 || fstat(path_fd, &file) < 0)
		return -errno;
	/* A service may have changed from root to its own user since it made the socket. */
	if (!S_ISSOCK(file.st_mode) || (file.st_uid != info->uid && file.st_uid != 0))
		return -EPERM;

	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", path_fd);
	struct ucred peer;
	socklen_t size = sizeof(peer);
	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
		return -errno;
	if (peer.pid != procfs_pid(process) || (peer.uid != info->uid && peer.uid != 0))
		return -EPERM;
	return procfs_exists(process) ? TAKE_FD(fd) : -ESRCH;
}

/*
 * The key is the start time as the runtime read it, which is not ours if it has a time namespace,
 * no /proc, or the /proc of another pid namespace. Returns `error` unless some key works.
 */
static int connect_with_any_key(const struct process *process, const struct process_info *info,
				int folder_fd, const char *tried, int error)
{
	char path[32], pattern[64];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", folder_fd);
	snprintf(pattern, sizeof(pattern), "dotnet-diagnostic-%d-*-socket", info->inner_pid);
	_cleanup_(closedirp) DIR *folder = opendir(path);
	struct dirent *entry;
	for (int i = 0; folder && i < MAX_FOLDER_ENTRIES && (entry = readdir(folder)); i++) {
		if (fnmatch(pattern, entry->d_name, 0) != 0 || !strcmp(entry->d_name, tried))
			continue;
		int fd = connect_to(process, info, folder_fd, entry->d_name);
		if (fd >= 0)
			return fd;
	}
	return error;
}

int process_connect_diagnostics(const struct process *process, const struct process_info *info)
{
	_cleanup_close_ int folder_fd = open_temporary_folder(process);
	if (folder_fd < 0)
		return folder_fd;

	char name[NAME_MAX];
	snprintf(name, sizeof(name), "dotnet-diagnostic-%d-%" PRIu64 "-socket", info->inner_pid,
		 info->start_ticks);
	int fd = connect_to(process, info, folder_fd, name);
	return fd >= 0 ? fd : connect_with_any_key(process, info, folder_fd, name, fd);
}
