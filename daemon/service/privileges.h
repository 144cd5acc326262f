/* The capabilities that the daemon needs, and shedding all others. */
#pragma once

/* Call before anything is opened. Logs each missing capability with its cure: -EPERM. */
int privileges_check(void);
/* Call after capture_new() and before any thread starts, as each thread has its own set. */
int privileges_drop(void);
