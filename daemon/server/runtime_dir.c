#include "daemon/server/runtime_dir.h"

#include "base/folders.h"
#include "base/log.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define PRIVATE_NAME ".nettraced"
#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

struct runtime_dir {
	char *path;
	int public_fd;
	int private_fd; /* holds the lock; no other user can open this folder */
};

DEFINE_CLEANUP(struct runtime_dir *, runtime_dir_free)

static int lock_private_folder(struct runtime_dir *folder)
{
	struct stat public, private;
	/* A daemon that is ending removes the folder, maybe between our open and our lock. */
	do {
		if (mkdirat(folder->public_fd, PRIVATE_NAME, 0700) < 0 && errno != EEXIST)
			return -errno;
		_cleanup_close_ int fd =
			openat(folder->public_fd, PRIVATE_NAME, DIRECTORY_FLAGS | O_NOFOLLOW);
		if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &private) < 0 ||
		    fstat(folder->public_fd, &public) < 0)
			return -errno;
		if (private.st_uid != geteuid() && private.st_uid != public.st_uid)
			return -EPERM;
		if (private.st_nlink > 0)
			folder->private_fd = TAKE_FD(fd);
	} while (folder->private_fd < 0);
	return 0;
}

static void remove_all(struct runtime_dir *folder)
{
	_cleanup_close_ int fd = openat(folder->private_fd, ".", DIRECTORY_FLAGS);
	_cleanup_(closedirp) DIR *entries = fd < 0 ? NULL : fdopendir(fd);
	if (!entries)
		return;
	TAKE_FD(fd);
	for (struct dirent *entry; (entry = readdir(entries));)
		if (entry->d_name[0] != '.')
			runtime_dir_remove(folder, entry->d_name);
}

static int open_and_lock(struct runtime_dir *folder)
{
	folder->public_fd = open(folder->path, DIRECTORY_FLAGS);
	return folder->public_fd < 0 ? -errno : lock_private_folder(folder);
}

static void clear_and_close(struct runtime_dir *folder)
{
	if (folder->private_fd >= 0) {
		remove_all(folder);
		unlinkat(folder->public_fd, PRIVATE_NAME, AT_REMOVEDIR);
	}
	closep(&folder->private_fd);
	closep(&folder->public_fd);
}

int runtime_dir_open(struct runtime_dir **out, const char *path)
{
	_cleanup_(runtime_dir_freep) struct runtime_dir *folder = malloc(sizeof(*folder));
	if (!folder)
		return log_failure(-ENOMEM, "out of memory");
	*folder = (struct runtime_dir){ .public_fd = -1, .private_fd = -1 };

	int r = folders_make(path, 0755);
	if (r == 0) {
		folder->path = realpath(path, NULL);
		r = folder->path ? open_and_lock(folder) : -errno;
	}
	if (r == -EWOULDBLOCK)
		return log_failure(r,
				   "another nettraced is already running on %s; stop it, or give "
				   "this one a --runtime-dir of its own",
				   path);
	if (r < 0)
		return log_failure(
			r,
			"cannot keep sockets in %s: %s; give --runtime-dir a folder that "
			"this user may write, with no " PRIVATE_NAME " of another user in it",
			path, strerror(-r));
	if (strlen(folder->path) + sizeof("/control.sock") >
	    sizeof((struct sockaddr_un){}.sun_path))
		return log_failure(-ENAMETOOLONG,
				   "%s is too long for a socket's address; give a shorter "
				   "--runtime-dir",
				   folder->path);
	remove_all(folder);
	*out = TAKE_PTR(folder);
	return 0;
}

void runtime_dir_free(struct runtime_dir *folder)
{
	if (!folder)
		return;
	clear_and_close(folder);
	free(folder->path);
	free(folder);
}

int runtime_dir_reopen(struct runtime_dir *folder)
{
	clear_and_close(folder);
	int r = folders_make(folder->path, 0755);
	if (r == 0)
		r = open_and_lock(folder);
	if (r == 0)
		remove_all(folder);
	return r;
}

static bool exists(int folder_fd, const char *name)
{
	return faccessat(folder_fd, name, F_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW) == 0;
}

bool runtime_dir_has(const struct runtime_dir *folder, const char *name)
{
	return exists(folder->public_fd, name);
}

bool runtime_dir_misses(const struct runtime_dir *folder, const char *name)
{
	return !runtime_dir_has(folder, PRIVATE_NAME) ||
	       (exists(folder->private_fd, name) && !runtime_dir_has(folder, name));
}

const char *runtime_dir_path(const struct runtime_dir *folder)
{
	return folder->path;
}

int runtime_dir_make_socket(struct runtime_dir *folder, const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s",
		 folder->private_fd, name);
	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	if (fchmodat(folder->private_fd, name, 0666, 0) < 0 || listen(fd, SOMAXCONN) < 0) {
		int r = -errno;
		runtime_dir_remove(folder, name);
		return r;
	}
	return TAKE_FD(fd);
}

int runtime_dir_make_link(struct runtime_dir *folder, const char *name, const char *destination)
{
	return symlinkat(destination, folder->private_fd, name) < 0 ? -errno : 0;
}

int runtime_dir_make_alias(struct runtime_dir *folder, const char *name, const char *existing)
{
	return linkat(folder->private_fd, existing, folder->private_fd, name, 0) < 0 ? -errno : 0;
}

int runtime_dir_publish(struct runtime_dir *folder, const char *name)
{
	return linkat(folder->private_fd, name, folder->public_fd, name, 0) < 0 ? -errno : 0;
}

void runtime_dir_remove(struct runtime_dir *folder, const char *name)
{
	struct stat private, public;
	if (fstatat(folder->private_fd, name, &private, AT_SYMLINK_NOFOLLOW) == 0 &&
	    fstatat(folder->public_fd, name, &public, AT_SYMLINK_NOFOLLOW) == 0 &&
	    private.st_dev == public.st_dev && private.st_ino == public.st_ino)
		unlinkat(folder->public_fd, name, 0);
	unlinkat(folder->private_fd, name, 0);
}
