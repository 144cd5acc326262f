/* Finds the separate file that holds a stripped module's symbols. Nothing is downloaded. */
#pragma once

#include "daemon/native/shared.h"
#include "daemon/target/process.h"

/* NULL unless there is one with the module's build id or, lacking that, its link's checksum. */
struct cached_file *debug_file_find(struct native_cache *cache, const struct process *process,
				    const char *module_path, const struct tables_header *module);
