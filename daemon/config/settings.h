/* All of the daemon's settings, as plain data. */
#pragma once

#include "daemon/capture/capture.h"
#include "daemon/profiler/profiler.h"
#include "daemon/recorder/recorder.h"
#include "daemon/server/server.h"

struct config {
	/* A reload leaves these three as they were. */
	char *runtime_dir;
	char *state_dir;
	enum wait_capture wait_capture;
	bool breakpoints;

	int log_level;		   /* for log_set_level() */
	uint64_t max_memory_bytes; /* the capacity of RESOURCE_MEMORY */
	struct profiler_settings profiler;
	struct server_settings server;
	struct recorder_settings recorder;
};

const struct config *config_defaults(void);
