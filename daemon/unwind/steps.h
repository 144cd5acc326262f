/*
 * What is known of each code address, as one cached step: its function and the rule that leads to
 * its caller. A hit is one probe of a flat table, and reads nothing of the target.
 */
#pragma once

#include "base/hash.h"
#include "daemon/runtime/runtime_set.h"
#include "daemon/runtime/stub_regions.h"
#include "daemon/unwind/page_cache.h"

#define STEPS_MAX (1 << 16) /* past it, a new step takes an old one's place */
#define STEPS_PER_SET 4
#define STEPS_LASTING UINT32_MAX
#define USER_ADDRESS_END (UINT64_C(1) << 56)

enum step_flags {
	STEP_MANAGED_HEAP = 1 << 0, /* in the runtime's code map, even if freed since */
	STEP_FREEABLE = 1 << 1,
	STEP_CALL_CHECKED = 1 << 2,
	STEP_AFTER_CALL = 1 << 3,
	STEP_CARRIED_OVER = 1 << 4, /* the code has been freed; this is what it was a batch ago */
};

struct step {
	uint64_t key;			 /* 0 in a free entry */
	const struct function *function; /* NULL: no known code */
	uint32_t last_batch;		 /* in which it holds, or STEPS_LASTING */
	struct frame_rule rule;
	uint8_t flags;
};

struct steps {
	struct step *table;
	size_t n_sets, count;
	uint64_t seed;
	uint32_t batch;
	uint64_t batch_ns;
	struct runtime_set *runtimes;
	struct native_view *natives;
	const struct process *process;
	struct page_cache *pages;
	struct stub_regions stub_regions;
};

/* The caller sets runtimes, natives, process and pages. */
int steps_init(struct steps *steps);
void steps_deinit(struct steps *steps);
void steps_start_batch(struct steps *steps, uint64_t now_ns);
/* Empties the table, for when what is known of the process has changed. */
void steps_forget(struct steps *steps);

/* A step is valid until the next lookup. */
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
