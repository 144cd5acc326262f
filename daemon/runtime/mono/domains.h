/*
 * Mono's application domains. Each has its own code, which goes when the domain is unloaded. The
 * list is read once for each batch, and tells since when what it shows has been so.
 */
#pragma once

#include "daemon/runtime/mono/globals.h"

#define MONO_MAX_DOMAINS 256 /* the code of those with a higher id is [unknown] */

struct mono_domain {
	uint64_t address;
	uint32_t serial, n_chunks;
	uint64_t table;		 /* of its code */
	uint64_t table_since_ns; /* from when it is sure to have been this table */
};

/* Empty when zeroed. */
struct mono_domains {
	struct mono_domain by_id[MONO_MAX_DOMAINS]; /* the root is the first; an address may be 0 */
	size_t n_ids;
	uint32_t n_gone;      /* of those that were made before the newest */
	uint64_t unloaded_ns; /* when one was last found to be gone, or 0 */
};

/* Returns whether a domain has been unloaded since the last call. A failure changes nothing. */
bool mono_domains_refresh(struct mono_domains *domains, const struct target_memory *memory,
			  const struct mono_globals *globals, uint64_t now_ns);
