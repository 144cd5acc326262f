/*
 * Decides since when an address has held a method that can be freed.
 *
 * A sample is named some milliseconds after it was taken. In between, the runtime may have freed
 * the method and put another at the same address, even with the same MethodDesc. So a name that is
 * read for the first time holds only back to the last moment at which that could have happened:
 *
 * - A dynamic method is freed by a helper object, which the finalizer thread allocates after the
 *   method has become unreachable. While that thread allocates nothing, no method that was running
 *   can have been freed.
 * - A collectible assembly's methods are freed all at once, with their loader allocator. Loader
 *   allocators are numbered in the order of their creation, so one whose number is no higher than
 *   a number that was seen earlier already existed then.
 *
 * Invariant: a name is given to a sample only if it is read again in that sample's batch.
 */
#pragma once

#include "daemon/runtime/coreclr/layout.h"
#include "daemon/runtime/coreclr/names/names.h"

#define FREEABLE_ALLOCATORS_KEPT 8

/* What an address was last seen to hold. */
struct freeable_method {
	uint64_t start;
	const struct function *function;
	uint64_t since_ns; /* from when it is sure to have been there */
	uint64_t batch_ns; /* of the last batch that read it */
};

/* Empty when only the first two members are set. */
struct freeable_code {
	const struct clr_layout *layout;
	const struct target_memory *memory; /* not cached */
	struct freeable_method *methods;    /* by a hash of the start; made when first needed */
	uint64_t batch_ns;

	uint64_t finalizer_context; /* the address of its allocation context, or 0 */
	uint64_t finalizer_bytes, finalizer_unchanged_since_ns;

	/* The latest times at which a higher number than ever before was seen, oldest first. */
	struct allocator_milestone {
		uint64_t number, seen_ns;
	} allocators[FREEABLE_ALLOCATORS_KEPT];
};

void freeable_deinit(struct freeable_code *freeable);
void freeable_start_batch(struct freeable_code *freeable, uint64_t now_ns);
/* The one place where a method with this start is kept. It may hold another. NULL without memory.
 */
struct freeable_method *freeable_entry(struct freeable_code *freeable, uint64_t start);
/* Fills in the entry for a method that has just been read from live memory. */
void freeable_update(struct freeable_code *freeable, struct freeable_method *entry, uint64_t start,
		     const struct clr_method *method);
