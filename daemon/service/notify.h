/* What the daemon and its service manager tell each other. Without one, all of it does nothing. */
#pragma once

#include <stdbool.h>
#include <systemd/sd-event.h>

/* For log_use_journal(). */
bool notify_stderr_is_journal(void);
/* The loop answers the watchdog itself, so a loop that hangs gets the daemon restarted. */
int notify_start_watchdog(sd_event *event);

/* Call it after start-up, and after each reload even if that failed. */
void notify_ready(void);
void notify_reloading(void);
void notify_stopping(void);
