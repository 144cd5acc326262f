#include "daemon/service/notify.h"

#include "base/clock.h"
#include "base/log.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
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
