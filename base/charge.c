#include "base/charge.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/map.h"

#include <pthread.h>

#define COVER_STEP_BYTES (UINT64_C(64) << 10)

struct holdings {
	uint64_t capacity, total;
	struct map by_uid; /* a user who holds nothing has no entry */
	pthread_cond_t released;
};

struct ledger {
	pthread_mutex_t lock;
	struct holdings resources[N_RESOURCES];
};

uint64_t fair_share(uid_t uid, uint64_t capacity, uint64_t held_by_others)
{
	uint64_t left = capacity - MIN(held_by_others, capacity);
	return left - left / (uid == 0 ? 8 : 2);
}

int ledger_new(struct ledger **out)
{
	struct ledger *ledger = calloc(1, sizeof(*ledger));
	if (!ledger)
		return -ENOMEM;
	pthread_mutex_init(&ledger->lock, NULL);
	for (size_t i = 0; i < N_RESOURCES; i++) {
		ledger->resources[i].capacity = UINT64_MAX;
		pthread_cond_init(&ledger->resources[i].released, NULL);
	}
	*out = ledger;
	return 0;
}

void ledger_free(struct ledger *ledger)
{
	for (size_t i = 0; i < N_RESOURCES; i++)
		map_deinit(&ledger->resources[i].by_uid);
	free(ledger);
}

void ledger_set_capacity(struct ledger *ledger, enum resource resource, uint64_t capacity)
{
	pthread_mutex_lock(&ledger->lock);
	ledger->resources[resource].capacity = capacity;
	pthread_mutex_unlock(&ledger->lock);
}

uint64_t ledger_capacity(struct ledger *ledger, enum resource resource)
{
	pthread_mutex_lock(&ledger->lock);
	uint64_t capacity = ledger->resources[resource].capacity;
	pthread_mutex_unlock(&ledger->lock);
	return capacity;
}

uint64_t ledger_total(struct ledger *ledger, enum resource resource)
{
	pthread_mutex_lock(&ledger->lock);
	uint64_t total = ledger->resources[resource].total;
	pthread_mutex_unlock(&ledger->lock);
	return total;
}

static int change_holding(struct holdings *holdings, uid_t uid, uint64_t before, uint64_t after)
{
	uint64_t held = map_get(&holdings->by_uid, uid), kept = held - before;
	uint64_t share = fair_share(uid, holdings->capacity, holdings->total - held);
	if (after > before && (after > share || kept > share - after))
		return -EDQUOT;
	if (kept + after == 0)
		map_remove(&holdings->by_uid, uid);
	else if (map_put(&holdings->by_uid, uid, kept + after) < 0)
		return -ENOMEM;
	holdings->total += after - before;
	if (after < before)
		pthread_cond_broadcast(&holdings->released);
	return 0;
}

/* A `deadline` of NULL means no waiting. */
static int change_charge(struct charge *charge, uint64_t amount, const struct timespec *deadline)
{
	struct ledger *ledger = charge->payer.ledger;
	int r = 0;
	if (ledger && amount != charge->amount) {
		struct holdings *holdings = &ledger->resources[charge->resource];
		pthread_mutex_lock(&ledger->lock);
		do
			r = change_holding(holdings, charge->payer.uid, charge->amount, amount);
		while (r == -EDQUOT && deadline &&
		       pthread_cond_clockwait(&holdings->released, &ledger->lock, CLOCK_MONOTONIC,
					      deadline) == 0);
		pthread_mutex_unlock(&ledger->lock);
	}
	if (r >= 0)
		charge->amount = amount;
	return r;
}

int charge_set(struct charge *charge, uint64_t amount)
{
	return change_charge(charge, amount, NULL);
}

int charge_wait(struct charge *charge, uint64_t amount, uint64_t timeout_ns)
{
	uint64_t end_ns = clock_now() + timeout_ns;
	const struct timespec deadline = { (time_t)(end_ns / NS_PER_SECOND),
					   (long)(end_ns % NS_PER_SECOND) };
	return change_charge(charge, amount, &deadline);
}

void charge_release(struct charge *charge)
{
	charge_set(charge, 0);
}

int charge_cover(struct charge *charge, uint64_t bytes)
{
	if (bytes <= charge->amount && charge->amount - bytes < 2 * COVER_STEP_BYTES)
		return 0;
	return charge_set(charge, roundup(bytes, COVER_STEP_BYTES));
}
