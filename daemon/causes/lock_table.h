/*
 * The locks that a target's threads have lately waited for, and the labels that name them.
 *
 * By the time that a wait ends, its lock has been let go, so a waiter's sample cannot tell who held
 * it. Instead, the locks that are known to be contended are watched: each sample reads their
 * owners, and notes those that its own thread holds. A waiter's stack gets the label "awaits lock
 * N", a holder's gets "holds lock N", and nettracectl joins the two by time.
 *
 * A holder that was already parked takes no further sample. So when a lock is first seen, its owner
 * is looked up, and that thread's wait is read once more.
 */
#pragma once

#include "daemon/capture/target_table.h"
#include "daemon/runtime/runtime.h"
#include "daemon/unwind/input.h"

#define LOCK_TABLE_MAX_LOCKS 128 /* past it, the least recently awaited is forgotten */
#define LOCK_TABLE_MAX_LOOKUPS 8 /* of owners, in one batch */

struct contended_lock {
	struct awaited_lock where;
	uint16_t number;
	uint64_t type; /* of a lock that can move */
	uint64_t awaited_ns;
	struct open_wait long_wait; /* the latest; `since_ns` is 0 without one */
	uint32_t owner;		    /* as of the last lookup */
	uint64_t lookup_since_ns;   /* a wait that began then needs the owner; or 0 */
};

/* Set the first group of fields, and zero the rest. */
struct lock_table {
	struct runtime *runtime;
	const struct runtime_context *context;
	struct target_table *targets;
	uint32_t target_id;
	uint64_t heap_start, heap_end; /* the owner keeps these up to date */

	struct contended_lock *locks; /* the most recently awaited first */
	size_t count, capacity;
	uint16_t last_number;
};

void lock_table_deinit(struct lock_table *table);
/* Finds the locks of long waits again, after a collection may have moved them. */
void lock_table_follow_moves(struct lock_table *table);
/* Fills MAX_WATCHED_LOCKS watches. The locks that `tid` was last seen to own come first. */
void lock_table_list_watches(const struct lock_table *table, uint32_t tid, __u64 *watches);

/*
 * Adds a sample's labels to `labels`, which has room for MAX_LABELS, and returns how many there
 * are. `long_wait` is NULL unless the thread still waits.
 */
size_t lock_table_label(struct lock_table *table, const struct unwind_input *input,
			const struct stack *stack, uint64_t from_ns,
			const struct open_wait *long_wait, const struct frame **labels);
/* Ends a batch. Returns from when samples must be held back for an owner's, or UINT64_MAX. */
uint64_t lock_table_find_owners(struct lock_table *table);
