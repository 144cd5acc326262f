#include "daemon/config/settings.h"

#include <syslog.h>

const struct config *config_defaults(void)
{
	static char runtime_dir[] = "/run/nettraced", state_dir[] = "/var/lib/nettraced";
	static struct config defaults = {
		.runtime_dir = runtime_dir,
		.state_dir = state_dir,
		.wait_capture = WAIT_CAPTURE_AUTO,
		.breakpoints = true,
		.log_level = LOG_INFO,
		.max_memory_bytes = UINT64_C(2) << 30,
		.profiler = { .record_budget = 0.01, .session_budget = 0.05, .mask_secrets = true },
		.recorder = { .enabled = true,
			      .interval_ns = RECORDER_DEFAULT_INTERVAL_NS,
			      .max_bytes = RECORDER_DEFAULT_MAX_BYTES,
			      .max_age_ns = RECORDER_DEFAULT_MAX_AGE_NS },
	};
	defaults.server = SERVER_DEFAULT_SETTINGS;
	return &defaults;
}
