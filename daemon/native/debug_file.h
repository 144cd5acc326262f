/* Finds the separate file that holds a stripped module's symbols. Nothing is downloaded. */
#pragma once

#include "daemon/native/shared.h"
#include "daemon/process/process.h"

#define DEBUG_PLACES 6

/* The file in each place that was no use, so that it is not read, or logged, at every search. */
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
