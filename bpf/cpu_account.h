#pragma once

#include <linux/types.h>

/* The scheduler's own totals for a thread. Both wrap around, and both are 0 where not known. */
struct cpu_account {
	__u32 used_us; /* while the thread runs, this lags by up to a scheduler tick */
	__u32 n_switches;
};
