#include "daemon/notify.h"

#include "base/clock.h"
#include "base/log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

bool notify_stderr_is_journal(void)
{
	/* The variable is inherited, so it counts only if it names the stream that we have. */
	const char *journal = getenv("JOURNAL_STREAM");
	struct stat stream;
	char ours[48];
	if (!journal || fstat(STDERR_FILENO, &stream) < 0)
		return false;
	snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)stream.st_dev, (uintmax_t)stream.st_ino);
	return strcmp(journal, ours) == 0;
}

/* Compares files rather than names, as one folder can be spelt in many ways. */
static bool is_bound_to(int fd, const char *path)
{
	struct sockaddr_un address = { 0 };
	socklen_t size = sizeof(address) - 1;
	struct stat bound, wanted;
	return getsockname(fd, (struct sockaddr *)&address, &size) == 0 &&
	       stat(address.sun_path, &bound) == 0 && stat(path, &wanted) == 0 &&
	       bound.st_dev == wanted.st_dev && bound.st_ino == wanted.st_ino;
}

int notify_take_control_socket(const char *runtime_dir, int *fd)
{
	*fd = -1;
	int n_passed = sd_listen_fds(true);
	if (n_passed < 0)
		return log_failure(n_passed, "cannot take the service manager's socket: %s",
				   strerror(-n_passed));
	if (n_passed == 0)
		return 0;

	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/control.sock", runtime_dir);
	if (n_passed > 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, NULL, 0) <= 0 ||
	    !is_bound_to(SD_LISTEN_FDS_START, path))
		return log_failure(-EINVAL,
				   "the socket unit does not match runtime-dir; give it "
				   "ListenStream=%s and no other socket",
				   path);
	if (fcntl(SD_LISTEN_FDS_START, F_SETFL, O_NONBLOCK) < 0)
		return log_failure(-errno, "cannot use %s: %m", path);
	*fd = SD_LISTEN_FDS_START;
	return 0;
}

int notify_start_watchdog(sd_event *event)
{
	int r = sd_event_set_watchdog(event, true);
	return r < 0 ? log_failure(r, "cannot start the watchdog: %s", strerror(-r)) : 0;
}

void notify_ready(void)
{
	sd_notify(false, "READY=1");
}

void notify_reloading(void)
{
	sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_now() / NS_PER_US);
}

void notify_stopping(void)
{
	sd_notify(false, "STOPPING=1");
}

void notify_status(const char *format, ...)
{
	char status[256];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(status, sizeof(status), format, arguments);
	va_end(arguments);
	/* A second line would be read as another message. */
	sd_notifyf(false, "STATUS=%.*s", (int)strcspn(status, "\n"), status);
}
