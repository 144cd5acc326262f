#include "cli/profile/lock_waits.h"

#include "base/hash.h"

#define MAX_CIRCLE 64
#define CIRCLE_MIN_NS (10 * NS_PER_MS)

/* A thread that waits for a lock or holds one. */
struct user {
	struct lock_user now;
	uint64_t counted_ns; /* its own wait is in the profile up to here */
	uint64_t awaits_since_ns;
	uint64_t deadlocked_ns; /* and its deadlock up to here */
};

/* A lock that has a waiter or a holder. */
struct lock {
	uint64_t n_waiters;
	struct user *holder; /* or NULL */
	uint64_t counted_ns, held_since_ns;
};

struct lock_labels lock_labels_of(const struct labels *labels)
{
	struct lock_labels locks = { 0 };
	size_t n_held = 0;
	for (const struct label *label = labels->items; label < labels->items + labels->count;
	     label++) {
		uint64_t key = hash_string(0, label->value) | 1;
		if (!strcmp(label->key, LABEL_AWAITED_LOCK))
			locks.awaited = key;
		else if (!strcmp(label->key, LABEL_HELD_LOCK) && n_held < LOCK_WAITS_MAX_HELD)
			locks.held[n_held++] = key;
	}
	return locks;
}

struct lock_labels lock_labels_in(struct lock_labels labels, uint64_t process)
{
	labels.awaited = labels.awaited ? hash_mix(labels.awaited, process) | 1 : 0;
	for (size_t i = 0; i < LOCK_WAITS_MAX_HELD && labels.held[i]; i++)
		labels.held[i] = hash_mix(labels.held[i], process) | 1;
	return labels;
}

void lock_waits_deinit(struct lock_waits *waits)
{
	struct map *maps[] = { &waits->users, &waits->locks };
	for (size_t i = 0; i < ARRAY_SIZE(maps); i++) {
		MAP_FOREACH(entry, maps[i])
			free(entry->pointer);
		map_deinit(maps[i]);
	}
}

static void *find_or_add(struct map *map, uint64_t key, size_t size)
{
	void *known = map_get_pointer(map, key);
	if (known)
		return known;
	_cleanup_free_ void *item = calloc(1, size);
	return item && map_put_pointer(map, key, item) == 0 ? TAKE_PTR(item) : NULL;
}

static int charge(struct lock_waits *waits, enum mode mode, const struct lock_user *user,
		  uint64_t from_ns, uint64_t until_ns, uint64_t n_waiters)
{
	if (user->state == LOCK_WAITS_LEFT_OUT || until_ns <= from_ns || n_waiters == 0)
		return 0;
	struct profile_state state = waits->profile->states[user->state];
	state.mode = mode;
	/* Every waiter is blocked, so that would say nothing. What a holder does is the point. */
	state.activity = mode == MODE_HOLDERS ? state.activity : ACTIVITY_RUNNING;
	int r = profile_add_state(waits->profile, state);
	waits->profile->facts.n_samples[mode]++;
	return r < 0 ? r
		     : profile_add_amount(waits->profile, r, user->thread, from_ns, until_ns,
					  (until_ns - from_ns) * n_waiters);
}

static int count_lock(struct lock_waits *waits, struct lock *lock, uint64_t time_ns)
{
	uint64_t from_ns = TAKE(lock->counted_ns, time_ns);
	if (lock->holder)
		return charge(waits, MODE_HOLDERS, &lock->holder->now, from_ns, time_ns,
			      lock->n_waiters);
	if (waits->is_sliced || lock->n_waiters == 0 || time_ns <= from_ns)
		return 0;
	int r = profile_add_marker(waits->profile, PROFILE_ROOT, HOLDER_UNKNOWN);
	if (r >= 0)
		r = profile_add_state(waits->profile,
				      (struct profile_state){ .node = r, .mode = MODE_HOLDERS });
	return r < 0 ? r
		     : profile_add_amount(waits->profile, r, PROFILE_NO_THREAD, from_ns, time_ns,
					  (time_ns - from_ns) * lock->n_waiters);
}

/* Fills `circle` if the user is in one, and returns its size, and since when it has been closed. */
static size_t find_circle(const struct lock_waits *waits, struct user *first, struct user **circle,
			  uint64_t *since_ns)
{
	struct user *user = first;
	*since_ns = 0;
	for (size_t count = 0; count < MAX_CIRCLE; circle[count++] = user) {
		if (user == first && count > 0)
			return count;
		const struct lock *lock = map_get_pointer(&waits->locks, user->now.labels.awaited);
		if (!lock || !lock->holder || lock->holder == user)
			return 0;
		*since_ns = MAX(*since_ns, MAX(user->awaits_since_ns, lock->held_since_ns));
		user = lock->holder;
	}
	return 0;
}

static void note_link(struct profile_facts *facts, struct deadlock_link link)
{
	size_t i = 0;
	while (i < facts->n_deadlock_links && facts->deadlock_links[i].waiter != link.waiter)
		i++;
	if (i < PROFILE_MAX_DEADLOCK_LINKS) {
		facts->deadlock_links[i] = link;
		facts->n_deadlock_links = MAX(facts->n_deadlock_links, i + 1);
	}
}

static int count_deadlock(struct lock_waits *waits, struct user *user, uint64_t time_ns,
			  uint64_t least_ns)
{
	struct user *circle[MAX_CIRCLE];
	uint64_t since_ns;
	size_t count =
		user->deadlocked_ns < time_ns ? find_circle(waits, user, circle, &since_ns) : 0;
	if (count == 0 || time_ns < since_ns + least_ns)
		return 0;
	int r = 0;
	for (size_t i = 0; i < count && r == 0; i++) {
		uint64_t from_ns = MAX(TAKE(circle[i]->deadlocked_ns, time_ns), since_ns);
		r = charge(waits, MODE_DEADLOCKS, &circle[i]->now, from_ns, time_ns, 1);
		note_link(&waits->profile->facts,
			  (struct deadlock_link){ circle[i]->now.tid,
						  circle[(i + 1) % count]->now.tid, since_ns });
	}
	return r;
}

/* A circle is a deadlock once it has lasted for `least_ns`. */
static int count_user(struct lock_waits *waits, struct user *user, uint64_t time_ns,
		      uint64_t least_ns)
{
	uint64_t from_ns = TAKE(user->counted_ns, time_ns);
	return !user->now.labels.awaited
		       ? 0
		       : charge(waits, MODE_LOCKS, &user->now, from_ns, time_ns, 1)
				 ?: count_deadlock(waits, user, time_ns, least_ns);
}

/* A circle that is still closed when a short trace ends has had no time to prove itself. */
static uint64_t least_at_end(uint64_t time_ns)
{
	return MAX(MIN(DEADLOCK_MIN_NS, time_ns / 2), CIRCLE_MIN_NS);
}

static bool holds(const struct lock_labels *labels, uint64_t key)
{
	for (size_t i = 0; i < LOCK_WAITS_MAX_HELD; i++)
		if (labels->held[i] == key)
			return true;
	return false;
}

/* Brings one lock from the user's old labels to its new ones. It may be called again. */
static int update_lock(struct lock_waits *waits, uint64_t key, struct user *user,
		       const struct lock_labels *next, int change_of_waiters, uint64_t time_ns)
{
	if (!key)
		return 0;
	struct lock *lock = find_or_add(&waits->locks, key, sizeof(*lock));
	int r = lock ? count_lock(waits, lock, time_ns) : -ENOMEM;
	if (r < 0)
		return r;
	lock->n_waiters += change_of_waiters;
	if (holds(next, key) && TAKE(lock->holder, user) != user)
		lock->held_since_ns = time_ns;
	else if (!holds(next, key) && lock->holder == user)
		lock->holder = NULL;
	if (!lock->holder && lock->n_waiters == 0) {
		map_remove(&waits->locks, key);
		free(lock);
	}
	return 0;
}

int lock_waits_update(struct lock_waits *waits, const struct lock_user *next, uint64_t time_ns)
{
	const struct lock_labels *labels = &next->labels;
	bool has_locks = labels->awaited || labels->held[0];
	if (!has_locks && !map_get(&waits->users, next->tid))
		return 0;
	struct user *user = find_or_add(&waits->users, next->tid, sizeof(*user));
	int r = user ? count_user(waits, user, time_ns,
				  next->has_ended ? least_at_end(time_ns) : DEADLOCK_MIN_NS)
		     : -ENOMEM;
	if (r < 0)
		return r;

	const struct lock_labels before = user->now.labels;
	if (before.awaited != labels->awaited) {
		user->awaits_since_ns = time_ns;
		r = update_lock(waits, before.awaited, user, labels, -1, time_ns)
			    ?: update_lock(waits, labels->awaited, user, labels, 1, time_ns);
	}
	for (size_t i = 0; i < LOCK_WAITS_MAX_HELD && r == 0; i++)
		r = update_lock(waits, before.held[i], user, labels, 0, time_ns)
			    ?: update_lock(waits, labels->held[i], user, labels, 0, time_ns);
	user->now = *next;
	if (r == 0 && !has_locks) {
		map_remove(&waits->users, next->tid);
		free(user);
	}
	return r;
}

int lock_waits_advance(struct lock_waits *waits, uint64_t time_ns)
{
	int r = 0;
	MAP_FOREACH(entry, &waits->users)
		r = r ?: count_user(waits, entry->pointer, time_ns, least_at_end(time_ns));
	MAP_FOREACH(entry, &waits->locks)
		r = r ?: count_lock(waits, entry->pointer, time_ns);
	return r;
}
