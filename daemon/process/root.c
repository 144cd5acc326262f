#include "daemon/process/root.h"

#include "daemon/process/procfs.h"
#include "daemon/process/public_file.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

/* The kernel gives up on a path with ".." if anything on the machine is renamed meanwhile. */
#define MAX_ATTEMPTS 16

static int resolve_in(int root_fd, const char *path)
{
	const struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				      .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	for (int attempt = 1;; attempt++) {
		int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
		if (fd >= 0 || errno != EAGAIN || attempt == MAX_ATTEMPTS)
			return fd < 0 ? -errno : fd;
	}
}

int root_resolve_as_daemon(const struct process *process, const char *path)
{
	_cleanup_close_ int root_fd = procfs_open(process, "root", O_PATH | O_DIRECTORY);
	return root_fd < 0 ? root_fd : resolve_in(root_fd, path);
}

static int resolve_as_process(const struct process *process, int root_fd, const char *path,
			      struct borrowed_credentials *borrowed)
{
	int r = procfs_borrow_credentials(process, borrowed);
	if (r != -ENOKEY)
		return r < 0 ? r : resolve_in(root_fd, path);
	_cleanup_close_ int fd = resolve_in(root_fd, path);
	return fd < 0 ? fd : public_file_reach(root_fd, fd);
}

int root_resolve(const struct process *process, const char *path,
		 struct borrowed_credentials *borrowed)
{
	_cleanup_close_ int root_fd = procfs_open(process, "root", O_PATH | O_DIRECTORY);
	return root_fd < 0 ? root_fd : resolve_as_process(process, root_fd, path, borrowed);
}

const char *process_inner_path(const struct process *process, const char *path)
{
	char root[PATH_MAX];
	if (procfs_read_link(process, "root", root, sizeof(root)) < 0)
		return path;
	size_t length = strlen(root);
	bool inside = !strncmp(path, root, length) && (path[length] == '/' || !path[length]);
	return inside ? path + length : path;
}

/* Their "regular" files, such as /proc/kmsg, can block, never end, or lose what is read. */
static bool is_kernel_interface(const struct statfs *filesystem)
{
	static const long types[] = { PROC_SUPER_MAGIC, SYSFS_MAGIC,	    DEBUGFS_MAGIC,
				      TRACEFS_MAGIC,	CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC,
				      SECURITYFS_MAGIC, BPF_FS_MAGIC,	    NSFS_MAGIC };
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (filesystem->f_type == types[i])
			return true;
	return false;
}

int root_open_regular(int path_fd)
{
	struct stat file;
	struct statfs filesystem;
	if (fstat(path_fd, &file) < 0 || fstatfs(path_fd, &filesystem) < 0)
		return -errno;
	if (!S_ISREG(file.st_mode) || is_kernel_interface(&filesystem))
		return -EMEDIUMTYPE;

	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);
	/* Without O_NONBLOCK, the holder of a lease could keep us waiting. */
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

int process_open_file(const struct process *process, const char *path)
{
	_cleanup_(credentials_return) struct borrowed_credentials borrowed = { 0 };
	_cleanup_close_ int fd = root_resolve(process, path, &borrowed);
	return fd < 0 ? fd : root_open_regular(fd);
}

int process_open_host_file(const struct process *process, const char *path)
{
	_cleanup_(credentials_return) struct borrowed_credentials borrowed = { 0 };
	_cleanup_close_ int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root_fd < 0)
		return -errno;
	_cleanup_close_ int fd = resolve_as_process(process, root_fd, path, &borrowed);
	return fd < 0 ? fd : root_open_regular(fd);
}
