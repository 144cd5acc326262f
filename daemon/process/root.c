/*
 * Paths are walked one component at a time and the kernel follows no link, so nothing that a target
 * makes or renames leads out of its root. openat2() would do the same, but systemd's
 * RestrictSUIDSGID= forbids it.
 */
#include "daemon/process/root.h"

#include "daemon/process/procfs.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

/* Replaces `path` with its first `n_kept` bytes, `middle` and `rest`. Returns -EAGAIN. */
static int reroute(char *path, size_t n_kept, const char *middle, const char *rest)
{
	char joined[PATH_MAX];
	int length = snprintf(joined, sizeof(joined), "%.*s%s%s", (int)n_kept, path, middle, rest);
	if ((size_t)length >= sizeof(joined))
		return -ENAMETOOLONG;
	memcpy(path, joined, (size_t)length + 1);
	return -EAGAIN;
}

/* The length of the first `length` bytes of `path` without their last component. */
static size_t parent_length(const char *path, size_t length)
{
	while (length > 0 && path[length - 1] == '/')
		length--;
	while (length > 0 && path[length - 1] != '/')
		length--;
	return length;
}

/* At a link or a dot component, rewrites `path` without it and returns -EAGAIN. */
static int walk(int root_fd, char *path, unsigned *n_detours)
{
	_cleanup_close_ int fd = fcntl(root_fd, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return -errno;

	for (size_t at = 0;;) {
		at += strspn(path + at, "/");
		size_t length = strcspn(path + at, "/");
		if (length == 0)
			return TAKE_FD(fd);
		if (length > NAME_MAX)
			return -ENAMETOOLONG;
		char name[NAME_MAX + 1], *rest = path + at + length;
		snprintf(name, sizeof(name), "%.*s", (int)length, path + at);

		if (!strcmp(name, ".")) {
			path[at] = '/';
			continue;
		}
		if (!strcmp(name, "..")) {
			++*n_detours;
			return reroute(path, parent_length(path, at), "", rest);
		}
		int next = openat(fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		if (next < 0)
			return -errno;
		close(fd);
		fd = next;

		char link[PATH_MAX];
		ssize_t link_length = readlinkat(fd, "", link, sizeof(link) - 1);
		if (link_length > 0) {
			link[link_length] = 0;
			++*n_detours;
			return reroute(path, link[0] == '/' ? 0 : at, link, rest);
		}
		at += length;
	}
}

int root_resolve(const struct process *process, const char *path)
{
	char route[PATH_MAX];
	if ((size_t)snprintf(route, sizeof(route), "%s", path) >= sizeof(route))
		return -ENAMETOOLONG;
	_cleanup_close_ int root_fd = procfs_open(process, "root", O_PATH | O_DIRECTORY);
	if (root_fd < 0)
		return root_fd;

	for (unsigned n_detours = 0; n_detours <= ROOT_MAX_DETOURS;) {
		unsigned before = n_detours;
		int fd = walk(root_fd, route, &n_detours);
		if (fd != -EAGAIN || n_detours == before)
			return fd;
	}
	return -ELOOP;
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
	_cleanup_close_ int fd = root_resolve(process, path);
	return fd < 0 ? fd : root_open_regular(fd);
}
