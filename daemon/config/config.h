/*
 * Builds the daemon's settings: the defaults, then the configuration file, then the flags. One
 * table, in daemon/config/options.c, describes every setting for the file, the flags and --help.
 *
 * Invariants:
 * - A config never changes once it is built. A reload builds another.
 * - A file with any mistake in it changes nothing, and the message names the line and the cure.
 * - A value that could mean two things is refused, not guessed at.
 */
#pragma once

#include "base/buffer.h"
#include "daemon/config/settings.h"

/*
 * Returns 0 with a config, or logs why there is none. Returns 0 and leaves *out NULL when --help,
 * --version or --check-config has been answered and the program should end with success.
 */
int config_load(struct config **out, int argc, char **argv);
/*
 * Reads the file again, under the same flags. It may block, on the file or on the user database.
 * `outcome` gets one line for the log: what changed, or why nothing did.
 */
int config_reload(struct config **out, const struct config *current, int argc, char **argv,
		  struct buffer *outcome);
void config_free(struct config *config);
DEFINE_CLEANUP(struct config *, config_free)

/* A config that holds the defaults. */
int config_new(struct config **out);
/* Appends every setting in the file's syntax. */
void config_write(const struct config *config, struct buffer *out);
