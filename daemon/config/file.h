/* The text of a configuration file. */
#pragma once

#include "base/buffer.h"
#include "daemon/config/config.h"

#define CONFIG_FILE_MAX_BYTES (1 << 20)
#define CONFIG_LINE_MAX_BYTES 4096
#define CONFIG_MAX_PROFILES 64
#define CONFIG_PROFILE_NAME_MAX 32

/*
 * Applies the text to `config`, and logs what looks like a mistake but is allowed. After a failure
 * `problem` has "PATH:LINE: cause; cure" appended, and `config` is only fit to be freed.
 */
int config_file_parse(struct config *config, const char *path, const char *text, size_t size,
		      struct buffer *problem);
