/* Checks that the daemon has the capabilities that it needs, and drops all others. */
#pragma once

#include <stdbool.h>

/* Call before anything is opened. Logs each missing capability with its cure: -EPERM. */
int privileges_check(bool has_kernel_symbols);
/* Call after capture_new() and before any thread starts, as each thread has its own set. */
int privileges_drop(void);
/* Whether no further perf event can be opened after privileges_drop(). */
bool privileges_drop_ends_perf_events(void);
