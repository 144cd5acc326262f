/*
 * Finds the separate file that holds a stripped module's symbols. The target chose every part of
 * these paths, so each is opened with the target's rights. Nothing is downloaded.
 */
#pragma once

#include "daemon/native/cache.h"
#include "daemon/process/process.h"

#define DEBUG_PLACES 6

/* Remembers a useless file in each place, so that it is not read and logged at every search. */
struct debug_rejects {
	uint64_t versions[DEBUG_PLACES];
};

/*
 * `*out` is NULL unless there is one with the module's build id or, lacking that, its link's
 * checksum. It fails only for a shortage, which may pass.
 */
int debug_file_find(struct native_cache *cache, const struct process *process,
		    const char *module_path, const struct tables_header *module,
		    struct debug_rejects *rejects, struct cached_file **out);
