/*
 * Gives meaning to the lines of a configuration file. A `[profile NAME]` section defines a named
 * set of providers, which the code calls a preset.
 */
#pragma once

#include "base/buffer.h"
#include "daemon/config/settings.h"
#include "daemon/config/syntax.h"

#define CONFIG_FILE_MAX_BYTES (1 << 20)
#define CONFIG_MAX_PRESETS 64
#define CONFIG_PRESET_NAME_MAX 32

/*
 * Applies the text to `config`, and logs what looks like a mistake but is allowed. After a failure
 * `problem` has "PATH:LINE: cause; cure" appended, and `config` is only fit to be freed.
 */
int config_file_parse(struct config *config, const char *path, const char *text, size_t size,
		      struct buffer *problem);
