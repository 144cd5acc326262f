/* Checks that the daemon has the capabilities that it needs, and drops all others. */
#pragma once

/* Call before anything is opened. Logs each missing capability with its cure: -EPERM. */
int privileges_check(void);
/* Call after capture_new() and before any thread starts, as each thread has its own set. */
int privileges_drop(void);
