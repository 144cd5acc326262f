/* Finds and connects to a runtime's own socket, TMPDIR/dotnet-diagnostic-PID-KEY-socket. */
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

/*
 * A daemon that cannot take the process's ids relies on the checks of the socket's owner and peer.
 * Its errors must not tell the process's user what is in folders that are closed to them.
 */
static int resolve_folder(const struct process *process, const char *path,
			  struct borrowed_credentials *borrowed)
{
	int r = procfs_borrow_credentials(process, borrowed);
	credentials_return(borrowed);
	if (r != -ENOKEY)
		return root_resolve(process, path, borrowed);
	_cleanup_close_ int fd = root_resolve_as_daemon(process, path);
	struct stat folder;
	if (fd == -ESRCH || fd == -EMFILE)
		return fd;
	return fd >= 0 && fstat(fd, &folder) == 0 && S_ISDIR(folder.st_mode) ? TAKE_FD(fd)
									     : -ENOENT;
}

static int open_temporary_folder(const struct process *process,
				 struct borrowed_credentials *borrowed)
{
	char folder[PATH_MAX] = "", current[PATH_MAX] = "", path[2 * PATH_MAX];
	int r = process_getenv(process, "TMPDIR", folder, sizeof(folder));
	if (r < 0 && r != -ENOENT)
		return r;
	if (!folder[0])
		return resolve_folder(process, "/tmp", borrowed);
	if (folder[0] == '/')
		return resolve_folder(process, folder, borrowed);

	r = procfs_read_link(process, "cwd", current, sizeof(current));
	if (r < 0)
		return r;
	snprintf(path, sizeof(path), "%s/%s", process_inner_path(process, current), folder);
	return resolve_folder(process, path, borrowed);
}

struct search {
	const struct process *process;
	const struct process_info *info;
	int folder_fd;
	/* A service can make its socket as root, and then change to its own user. */
	bool may_have_been_root;
	struct borrowed_credentials borrowed;
};

static bool may_own_socket(const struct search *search, uid_t uid)
{
	return uid == search->info->uid || (uid == 0 && search->may_have_been_root);
}

/* Nothing is sent or received before the peer has proved to be the process. */
static int connect_and_verify(const struct search *search, int path_fd)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", path_fd);
	struct ucred peer;
	socklen_t size = sizeof(peer);
	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
		return -errno;
	if (peer.pid != procfs_pid(search->process) || !may_own_socket(search, peer.uid))
		return -EPERM;
	return TAKE_FD(fd);
}

/* -EPERM if what has that name is not the process's own socket. */
static int connect_to(struct search *search, const char *name)
{
	struct stat file;
	_cleanup_close_ int path_fd =
		openat(search->folder_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (path_fd < 0 || fstat(path_fd, &file) < 0)
		return -errno;
	if (!S_ISSOCK(file.st_mode) || !may_own_socket(search, file.st_uid))
		return -EPERM;
	if (file.st_uid == search->info->uid)
		return connect_and_verify(search, path_fd);

	/* The process has lost the right to the socket that it made as root. */
	credentials_return(&search->borrowed);
	_cleanup_close_ int fd = connect_and_verify(search, path_fd);
	int r = procfs_borrow_credentials(search->process, &search->borrowed);
	if (r >= 0 || r == -ENOKEY)
		return TAKE_FD(fd);
	closep(&search->folder_fd);
	return r;
}

/*
 * The key is the start time as the runtime read it, which is not ours if it has a time namespace,
 * no /proc, or the /proc of another pid namespace. Returns `error` unless some key works.
 */
static int connect_with_any_key(struct search *search, const char *tried, int error)
{
	char path[32], pattern[64];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", search->folder_fd);
	snprintf(pattern, sizeof(pattern), "dotnet-diagnostic-%d-*-socket",
		 search->info->inner_pid);
	_cleanup_(closedirp) DIR *folder = opendir(path);
	struct dirent *entry;
	for (int i = 0; folder && i < MAX_FOLDER_ENTRIES && (entry = readdir(folder)); i++) {
		if (fnmatch(pattern, entry->d_name, 0) != 0 || !strcmp(entry->d_name, tried))
			continue;
		int fd = connect_to(search, entry->d_name);
		if (fd >= 0)
			return fd;
	}
	return error;
}

static void search_deinit(struct search *search)
{
	closep(&search->folder_fd);
	credentials_return(&search->borrowed);
}

static int find_and_connect(const struct process *process, const struct process_info *info)
{
	/* In a user namespace of their own, a user can mount any of root's sockets anywhere. */
	uid_t maker = procfs_user_namespace_owner(process);
	_cleanup_(search_deinit) struct search search = { process, info,
							  .may_have_been_root =
								  maker == NO_USER || maker == 0 };
	search.folder_fd = open_temporary_folder(process, &search.borrowed);
	if (search.folder_fd < 0)
		return search.folder_fd;

	char name[NAME_MAX];
	snprintf(name, sizeof(name), "dotnet-diagnostic-%d-%" PRIu64 "-socket", info->inner_pid,
		 info->start_ticks);
	int fd = connect_to(&search, name);
	return fd >= 0 ? fd : connect_with_any_key(&search, name, fd);
}

int process_connect_diagnostics(const struct process *process, const struct process_info *info)
{
	_cleanup_close_ int fd = find_and_connect(process, info);
	/* The peer's pid was the process's only if the process still has it. */
	return fd < 0 || procfs_exists(process) ? TAKE_FD(fd) : -ESRCH;
}
