#include "daemon/process/public_file.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define ALL_MAY_ENTER (S_IXUSR | S_IXGRP | S_IXOTH)
#define ALL_MAY_READ (S_IRUSR | S_IRGRP | S_IROTH)

static bool read_path(int fd, char path[static PATH_MAX])
{
	char link[32];
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	ssize_t length = readlink(link, path, PATH_MAX);
	if (length <= 0 || length == PATH_MAX)
		return false;
	path[length] = 0;
	return true;
}

/* An access control list can shut out a user whom the mode lets in. */
static bool is_open_to_all(int fd)
{
	char link[32];
	struct stat file;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (fstat(fd, &file) < 0 || S_ISLNK(file.st_mode))
		return false;
	mode_t wanted = S_ISDIR(file.st_mode) ? ALL_MAY_ENTER : ALL_MAY_READ;
	return (file.st_mode & wanted) == wanted &&
	       getxattr(link, "system.posix_acl_access", NULL, 0) < 0 &&
	       (errno == ENODATA || errno == ENOTSUP);
}

int public_file_reach(int root_fd, int path_fd)
{
	char root[PATH_MAX], path[PATH_MAX];
	if (!read_path(root_fd, root) || !read_path(path_fd, path) ||
	    strncmp(path, root, strlen(root)) != 0)
		return -EACCES;

	/* The kernel's own path for a file holds no link and no "..". */
	_cleanup_close_ int fd = openat(root_fd, ".", O_PATH | O_CLOEXEC);
	for (char *rest = path + strlen(root); fd >= 0 && is_open_to_all(fd);) {
		const char *name = strtok_r(rest, "/", &rest);
		if (!name)
			return TAKE_FD(fd);
		_cleanup_close_ int folder_fd = fd;
		fd = openat(folder_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	}
	return -EACCES;
}
