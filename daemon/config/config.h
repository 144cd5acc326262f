/*
 * The daemon's settings: defaults, then the configuration file, then the flags.
 * daemon/config/options.c has the one table behind all three. A config never changes; a reload
 * makes another.
 */
#pragma once

#include "base/buffer.h"
#include "daemon/capture/capture.h"
#include "daemon/profiler/profiler.h"
#include "daemon/recorder/recorder.h"
#include "daemon/server/server.h"

struct config {
	/* A reload leaves these three as they were. */
	char *runtime_dir;
	char *state_dir;
	enum wait_capture wait_capture;

	int log_level;		   /* for log_set_level() */
	uint64_t max_memory_bytes; /* the capacity of RESOURCE_MEMORY */
	struct profiler_settings profiler;
	struct server_settings server;
	struct recorder_settings recorder;
};

/*
 * Returns 0 with a config, or logs why there is none. Returns 0 and leaves *out NULL when --help,
 * --version or --check-config has been answered and the program should end with success.
 */
int config_load(struct config **out, int argc, char **argv);
/*
 * Reads the file again, under the same flags, and logs the outcome. After a failure `current`
 * stays in force; after a success the caller frees it once nothing borrows from it.
 */
int config_reload(struct config **out, const struct config *current, int argc, char **argv);
void config_free(struct config *config);
DEFINE_CLEANUP(struct config *, config_free)

/* The defaults alone: to read, and as a config of the caller's own. */
const struct config *config_defaults(void);
int config_new(struct config **out);
/* Appends every setting in the file's syntax. */
void config_write(const struct config *config, struct buffer *out);
