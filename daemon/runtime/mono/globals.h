/*
 * Finds Mono's version and its variables. None of those is exported, but each is used in the first
 * few instructions of a function that is. Of what such a function refers to, the right variable is
 * told by its value.
 */
#pragma once

#include "daemon/runtime/runtime.h"

/* The order of the kind's exports. */
enum mono_export {
	MONO_GET_ROOT_DOMAIN,
	MONO_GET_DOMAIN_BY_ID,
	MONO_GET_BUILD_INFO,
	MONO_LEAVE_SAFE_REGION,
	MONO_USES_INTERPRETER, /* a variable */
	N_MONO_EXPORTS,
};

/* How Mono stops threads for a collection: MONO_THREADS_SUSPEND. */
enum mono_suspension {
	MONO_PREEMPTIVE = 1,
	MONO_COOPERATIVE,
	MONO_HYBRID,
};

struct mono_globals {
	uint64_t root_domain;
	uint64_t domain_list, domain_list_size; /* the addresses of these two variables */
	enum mono_suspension suspension;
	bool interprets;
};

/*
 * Sets the version in `info`, and returns its second number. -EPROTONOSUPPORT, with the reason,
 * unless its layout is known.
 */
int mono_check_version(const struct target_memory *memory, const struct native_exporter *module,
		       struct runtime_info *info);
/* -EAGAIN, with the reason, if one is not found, as before the runtime has started. */
int mono_globals_find(struct mono_globals *out, const struct target_memory *memory,
		      const uint64_t exports[N_MONO_EXPORTS], struct runtime_info *info);
