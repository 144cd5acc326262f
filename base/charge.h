/*
 * Shares the daemon's limited resources between users, so that no user can starve another.
 *
 * The ledger knows how much there is of each resource, and how much each user holds. An object that
 * uses a resource on a user's behalf embeds a charge, sets it before it takes more, and releases
 * it when it is freed. Any thread may do so.
 *
 * Invariants:
 * - The charges for a resource never add up to more than its capacity.
 * - A charge grows only within its user's fair share. Some of the resource is therefore left for
 *   the next user, however greedy the earlier ones were.
 * - Lowering a charge always succeeds.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#define NO_USER ((uid_t)-1)

enum resource {
	RESOURCE_MEMORY, /* bytes, in the daemon and in its child processes */
	RESOURCE_TARGETS,
	RESOURCE_WORKERS,
	RESOURCE_ELF_READERS,
	RESOURCE_LANE_THREADS,
	N_RESOURCES,
};

struct ledger;

/* Whose share something counts against. With no ledger, as in a zeroed one, nothing is limited. */
struct payer {
	struct ledger *ledger;
	uid_t uid;
};

/* Starts as { payer, resource }. */
struct charge {
	struct payer payer;
	enum resource resource;
	uint64_t amount;
};

/* The most that a user may hold: half of what the other users leave free, or 7/8 of it for root. */
uint64_t fair_share(uid_t uid, uint64_t capacity, uint64_t held_by_others);

/* Every resource is unlimited at first. The ledger must outlive its charges. */
int ledger_new(struct ledger **out);
void ledger_free(struct ledger *ledger);
/* Charges that exceed a lowered capacity stay, but cannot grow. */
void ledger_set_capacity(struct ledger *ledger, enum resource resource, uint64_t capacity);
uint64_t ledger_capacity(struct ledger *ledger, enum resource resource);
uint64_t ledger_total(struct ledger *ledger, enum resource resource);

/* -EDQUOT if the amount would take the user past their fair share; the charge is then unchanged. */
int charge_set(struct charge *charge, uint64_t amount);
/* Like charge_set(), but waits up to `timeout_ns` for room. Never call it on the event loop. */
int charge_wait(struct charge *charge, uint64_t amount, uint64_t timeout_ns);
/* For _cleanup_() and destructors. The charge can be set again afterwards. */
void charge_release(struct charge *charge);
/* Keeps a memory charge at or a little above `bytes`. Most calls take no lock. */
int charge_cover(struct charge *charge, uint64_t bytes);
