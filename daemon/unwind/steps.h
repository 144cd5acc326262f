/*
 * Caches a "step" for each code address: the frame that it stands for, and the rule that leads from
 * there to the caller. A hit is one probe of a flat table, and reads nothing of the target.
 *
 * Invariants:
 * - A step is used only for as long as its code is sure to be there: for ever, while its module is
 *   seen to stay, for one batch, or for the one sample that it was resolved for.
 * - Once the target has gone, old steps stand in for what can no longer be read.
 *
 * When several threads unwind one target, each has a table that only holds copies of the steps in
 * a shared one. It takes a lock to copy a step, so all that is behind the shared table is still
 * used by one thread at a time, and every thread gets the answers that a single one would.
 */
#pragma once

#include "base/hash.h"
#include "daemon/runtime/runtime_set.h"
#include "daemon/unwind/generated_code.h"
#include "daemon/unwind/page_cache.h"

#include <pthread.h>

#define STEPS_MAX (1 << 16) /* past it, a new step takes an old one's place */
#define STEPS_PER_SET 4
#define STEPS_LASTING UINT32_MAX
#define STEPS_WHILE_MAPPED (UINT32_MAX - 1)
#define USER_ADDRESS_END (UINT64_C(1) << 56)

enum step_flags {
	STEP_MANAGED_HEAP = 1 << 0, /* in the runtime's code map, even if freed since */
	STEP_FREEABLE = 1 << 1,
	STEP_CALL_CHECKED = 1 << 2,
	STEP_AFTER_CALL = 1 << 3,
	STEP_TOO_NEW = 1 << 4, /* the sample is older than what is known of the address */
};

struct step {
	uint64_t key;		   /* 0 in a free entry */
	const struct frame *frame; /* NULL if the address is in no known code */
	uint32_t last_batch;	   /* the last in which the step holds, or one of those two */
	struct frame_rule rule;
	uint8_t flags : 5;
	uint8_t work : 3; /* enum runtime_work */
};

struct steps {
	struct step *table;
	size_t n_sets, count;
	uint64_t seed;
	uint32_t batch;
	unsigned n_module_changes;
	uint64_t batch_ns;
	uint64_t valid_from_ns; /* some step of this batch does not hold for an earlier sample */
	/* The last batch with code that can be freed, and the last with any that was new then. */
	uint64_t freeable_ns, new_freeable_ns;
	struct charge memory;
	struct runtime_set *runtimes;
	struct native_view *natives;
	const struct process *process;
	struct page_cache *pages;
	struct generated_code generated_code;

	/* Only in a table of copies. */
	struct steps *shared;
	pthread_mutex_t *lock;
	bool has_lock;
};

/* The caller sets runtimes, natives, process and pages; for a table of copies, shared and lock too.
 */
int steps_init(struct steps *steps);
void steps_deinit(struct steps *steps);
/* Must come between native_view_refresh() and the start of the batch. */
void steps_follow_modules(struct steps *steps);
void steps_start_batch(struct steps *steps, uint64_t now_ns);
/* Must come before the lookups for a sample, since samples are not quite in order of time. */
void steps_start_sample(struct steps *steps, uint64_t time_ns);
/* Empties the table, for when what is known of the process has changed. */
void steps_forget(struct steps *steps);

/*
 * For a table of copies; otherwise they do nothing. The lock does not count how often it is taken,
 * and any lookup may release it. A lookup that gives a RULE_CFI keeps it, as that rule is applied
 * from `natives`. So a walk must be followed by steps_unlock().
 */
void steps_lock(struct steps *steps);
void steps_unlock(struct steps *steps);

/* The slow path of steps_find(). A step is valid until the next lookup. */
struct step *steps_resolve(struct steps *steps, struct code_address address, uint64_t time_ns);
/* Whether a word found on a stack points just after a call in known code. */
bool steps_is_return_address(struct steps *steps, uint64_t word, uint64_t time_ns);

static inline uint64_t steps_key(struct code_address address)
{
	return address.pc << 1 | address.is_return;
}

static inline struct step *steps_set(const struct steps *steps, uint64_t key)
{
	return &steps->table[(hash_mix(steps->seed, key) >> 32 & (steps->n_sets - 1)) *
			     STEPS_PER_SET];
}

static inline bool steps_can_be_code(uint64_t pc)
{
	return pc > 0 && pc < USER_ADDRESS_END;
}

/* `address` must pass steps_can_be_code(). */
static inline struct step *steps_find(struct steps *steps, struct code_address address,
				      uint64_t time_ns)
{
	uint64_t key = steps_key(address);
	struct step *set = steps_set(steps, key);
	for (size_t i = 0; i < STEPS_PER_SET; i++)
		if (set[i].key == key && set[i].last_batch >= steps->batch)
			return &set[i];
	return steps_resolve(steps, address, time_ns);
}
