/*
 * Decides since when an address has held a method that can be freed.
 *
 * A sample is named some milliseconds after it was taken. In between, the runtime may have freed
 * the method and put another at the same address, even with the same MethodDesc. So a name that is
 * read for the first time holds only from then on, unless one of these shows that it held earlier:
 *
 * - The runtime takes its code heaps from a reserve of about 2 GB, and never takes an address twice
 *   while that lasts. A collectible assembly's methods are freed only with their whole heap, so
 *   one that lies in the reserve has had no predecessor.
 * - Dynamic methods are freed one by one, within their heap. A heap in the reserve shows how many
 *   bytes it has used twice, and its free blocks rule out most methods as the ones that got them.
 * - A dynamic method is freed by a helper object, which the finalizer thread allocates after the
 *   method has become unreachable. While that thread allocates nothing, no method that was running
 *   can have been freed.
 *
 * Invariant: a name is given to a sample only if it is read again in that sample's batch.
 */
#pragma once

#include "daemon/runtime/coreclr/code_map.h"
#include "daemon/runtime/coreclr/names/names.h"

#define FREEABLE_MAX_FREE_BLOCKS 32 /* nothing is concluded from a heap with more */

/* What an address was last seen to hold. */
struct freeable_method {
	uint64_t start;
	const struct function *function;
	uint64_t since_ns;	 /* from when it is sure to have been there */
	uint64_t n_reused_bytes; /* at most so much of its start can have been another method */
	uint64_t batch_ns;	 /* of the last batch that read it */
	uint64_t serial;	 /* as in struct clr_method */
	uint64_t first_seen_ns;
};

/* Empty when only the first three members are set. */
struct freeable_code {
	const struct runtime *runtime;
	const struct clr_layout *layout;
	const struct target_memory *memory; /* not cached */
	struct freeable_method *methods;    /* by a hash of the start; made when first needed */
	uint64_t batch_ns;

	uint64_t finalizer_context; /* the address of its allocation context, or 0 */
	uint64_t finalizer_bytes, finalizer_unchanged_since_ns;

	bool searched_for_reserve;
	uint64_t reserve; /* the address of the variable that describes it, or 0 */
};

void freeable_deinit(struct freeable_code *freeable);
void freeable_start_batch(struct freeable_code *freeable, uint64_t now_ns);
/* Returns the cache entry for `start`, which may hold another method. NULL when out of memory. */
struct freeable_method *freeable_entry(struct freeable_code *freeable, uint64_t start);
bool freeable_holds(const struct freeable_method *entry, uint64_t start,
		    const struct clr_method *method);
/* Fills in the entry for a method that has just been read from live memory. */
void freeable_update(struct freeable_code *freeable, struct freeable_method *entry, uint64_t start,
		     const struct code_location *location, const struct clr_method *method);
/* The time of the earliest sample at this address that may have the method's name. */
uint64_t freeable_valid_from(const struct freeable_method *method, struct code_address address,
			     uint64_t body_end);
