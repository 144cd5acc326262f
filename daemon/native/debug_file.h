/*
 * Finds the separate file that holds a stripped module's symbols. The target chose every part of
 * these paths, so each is opened with the target's rights. Nothing is downloaded.
 */
#pragma once

#include "daemon/native/cache.h"
#include "daemon/process/process.h"

enum debug_place {
	DEBUG_BY_ID,
	/* An operator can put symbols there for an image that cannot be changed. */
	DEBUG_BY_ID_ON_HOST,
	DEBUG_BESIDE,
	DEBUG_IN_SUBFOLDER,
	DEBUG_BY_PATH,
	DEBUG_BY_NAME,
	N_DEBUG_PLACES,
};

/* The searches for one module's debug file. It is zeroed at first. */
struct debug_search {
	/* Remembers a useless file in each place, so that it is not read and logged every time. */
	uint64_t rejects[N_DEBUG_PLACES];
	const char *problem;	/* with the latest, to follow the module's name; or NULL */
	enum debug_place found; /* where the debug file is, once there is one */
};

/*
 * `*out` is NULL unless there is one with the module's build id or, lacking that, its link's
 * checksum. It fails only for a shortage, which may pass.
 */
int debug_file_find(struct native_cache *cache, const struct process *process,
		    const char *module_path, const struct tables_header *module,
		    struct debug_search *search, struct cached_file **out);
/* Opens whatever is now in the place where the debug file was found. */
int debug_file_reopen(const struct process *process, const char *module_path,
		      const struct tables_header *module, const struct debug_search *search);
