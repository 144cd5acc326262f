/* Finds the separate file that holds a stripped module's symbols. Nothing is downloaded. */
#pragma once

#include "daemon/native/shared.h"
#include "daemon/target/process.h"

/* The last few files that were no use, so that they are not read, or logged, at every search. */
struct debug_rejects {
	uint64_t files[4];
	unsigned count;
};

/* NULL unless there is one with the module's build id or, lacking that, its link's checksum. */
struct cached_file *debug_file_find(struct native_cache *cache, const struct process *process,
				    const char *module_path, const struct tables_header *module,
				    struct debug_rejects *rejects);
