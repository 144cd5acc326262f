#include "cli/commands/family.h"

#include "base/folders.h"
#include "base/log.h"

#include <poll.h>
#include <string.h>
#include <sys/syscall.h>

#define ANCESTORS_MAX 64

/* Also false for a negative pidfd, which stands for no member. */
static bool is_alive(int pidfd)
{
	struct pollfd exit = { .fd = pidfd, .events = POLLIN };
	return pidfd >= 0 && TEMP_FAILURE_RETRY(poll(&exit, 1, 0)) == 0;
}

static int pidfd_of(const struct family *family, uint64_t pid)
{
	return (int)map_get(&family->members, pid) - 1;
}

static pid_t parent_of(pid_t pid)
{
	char path[32], line[128];
	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	_cleanup_(fclosep) FILE *status = fopen(path, "re");
	while (status && fgets(line, sizeof(line), status))
		if (!strncmp(line, "PPid:", strlen("PPid:")))
			return (pid_t)strtol(line + strlen("PPid:"), NULL, 10);
	return 0;
}

void family_deinit(struct family *family)
{
	MAP_FOREACH(entry, &family->members)
		close(pidfd_of(family, entry->key));
	map_deinit(&family->members);
}

/* Takes over `*pidfd`, and leaves there that of an earlier member with the same pid. */
static int add(struct family *family, pid_t pid, int *pidfd)
{
	int earlier = pidfd_of(family, pid);
	int r = map_put(&family->members, pid, (uint64_t)*pidfd + 1);
	if (r == 0)
		*pidfd = earlier;
	return r;
}

int family_add_child(struct family *family, pid_t pid)
{
	_cleanup_close_ int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	return pidfd < 0 ? -errno : add(family, pid, &pidfd);
}

bool family_includes(const struct family *family, pid_t pid)
{
	for (int n = 0; n < ANCESTORS_MAX && pid > 1; n++, pid = parent_of(pid))
		if (is_alive(pidfd_of(family, pid)))
			return true;
	return false;
}

void family_gather(struct family *family)
{
	_cleanup_(closedirp) DIR *processes = opendir("/proc");
	for (const struct dirent *entry; processes && (entry = readdir(processes));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		if (pid <= 0 || is_alive(pidfd_of(family, pid)))
			continue;
		/* The pidfd is opened before the check, in case the pid is reused. */
		_cleanup_close_ int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
		int r = pidfd < 0		       ? -errno
			: family_includes(family, pid) ? add(family, pid, &pidfd)
						       : 0;
		if (r < 0 && r != -ESRCH) {
			log_warning("cannot follow all of the command's processes: %s; end what is "
				    "left by hand",
				    strerror(-r));
			return;
		}
	}
}

void family_signal(const struct family *family, int signal_number)
{
	MAP_FOREACH(entry, &family->members)
		syscall(SYS_pidfd_send_signal, pidfd_of(family, entry->key), signal_number, NULL,
			0);
}

bool family_is_alive(const struct family *family)
{
	MAP_FOREACH(entry, &family->members)
		if (is_alive(pidfd_of(family, entry->key)))
			return true;
	return false;
}
