#include "cli/serve/running_totals.h"

#include "base/clock.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct running_total {
	uint64_t key, until_unix_ns;
	struct profile *profile; /* or NULL */
} totals[RUNNING_TOTALS_MAX];

static struct running_total *find_total(uint64_t key)
{
	struct running_total *oldest = totals;
	for (struct running_total *total = totals; total < totals + RUNNING_TOTALS_MAX; total++) {
		if (total->key == key)
			return total;
		if (total->until_unix_ns < oldest->until_unix_ns)
			oldest = total;
	}
	profile_freep(&oldest->profile);
	*oldest = (struct running_total){ .key = key };
	return oldest;
}

void running_totals_claim(uint64_t key, uint64_t *since_unix_ns, uint64_t *until_unix_ns)
{
	pthread_mutex_lock(&lock);
	uint64_t now = clock_read(CLOCK_REALTIME);
	uint64_t last = TAKE(find_total(key)->until_unix_ns, now);
	pthread_mutex_unlock(&lock);
	*since_unix_ns =
		MIN(MAX(last, now - RUNNING_TOTALS_FIRST_SECONDS * NS_PER_SECOND), now - 1);
	*until_unix_ns = now;
}

void running_totals_give_back(uint64_t key, uint64_t since_unix_ns, uint64_t until_unix_ns)
{
	pthread_mutex_lock(&lock);
	struct running_total *total = find_total(key);
	if (total->until_unix_ns == until_unix_ns)
		total->until_unix_ns = since_unix_ns;
	pthread_mutex_unlock(&lock);
}

static int add_to_total(struct running_total *total, enum mode mode, const struct profile *more)
{
	if (total->profile && profile_add_mode(total->profile, more, mode) == 0)
		return 0;
	profile_freep(&total->profile);
	total->profile = NULL;
	int r = profile_new(&total->profile, RUNNING_TOTALS_MAX_ITEMS, false);
	if (r < 0)
		return r;
	total->profile->facts.start_unix_ns = more->facts.start_unix_ns;
	return profile_add_mode(total->profile, more, mode);
}

int running_totals_add(uint64_t key, enum mode mode, struct profile **profile)
{
	_cleanup_(profile_freep) struct profile *copy = NULL;
	pthread_mutex_lock(&lock);
	struct running_total *total = find_total(key);
	int r = add_to_total(total, mode, *profile);
	r = r ?: profile_new(&copy, RUNNING_TOTALS_MAX_ITEMS, false);
	r = r ?: profile_add_mode(copy, total->profile, mode);
	if (r == 0)
		copy->facts.start_unix_ns = total->profile->facts.start_unix_ns;
	pthread_mutex_unlock(&lock);
	if (r < 0)
		return r;
	profile_free(*profile);
	*profile = TAKE_PTR(copy);
	return 0;
}
