/* The recorder's settings, with their defaults and limits. */
#pragma once

#include "base/clock.h"

#include <stdbool.h>

#define RECORDER_DEFAULT_INTERVAL_NS (10 * NS_PER_MS)
#define RECORDER_DEFAULT_MAX_BYTES (UINT64_C(1) << 30)
#define RECORDER_DEFAULT_MAX_AGE_NS (24 * 3600 * NS_PER_SECOND)
#define RECORDER_LEAST_MAX_BYTES (UINT64_C(64) << 10)
#define RECORDER_LEAST_MAX_AGE_NS NS_PER_SECOND
#define RECORDER_MAX_HISTORIES 8192 /* past it, the history that ended first is removed */

struct recorder_settings {
	bool enabled; /* when false, history is still served, but neither added to nor removed */
	uint64_t interval_ns;
	uint64_t max_bytes;
	uint64_t max_age_ns;
};
