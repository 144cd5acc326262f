/*
 * Counts what one user's clients hold of the daemon, so that no user can crowd out another.
 *
 * Each kind of usage has three bounds. The first is the user's quota from the settings. The second
 * is that of the user's pool (root, the daemon's group, or everyone else), as one person may
 * command many uids. The third is the user's fair share of max-memory, which their targets draw on
 * too.
 *
 * Usage is counted after the fact, and the holder then asks whether it may grow further. To keep
 * within max-memory all the same, each connection and stream is charged in advance for what it may
 * still take once the answer is no.
 */
#pragma once

#include "daemon/server/access.h"
#include "daemon/server/state.h"

/* A stream may always hold this much: a user's stuck client must not starve their others. */
#define USER_RESERVED_BYTES (UINT64_C(1) << 20)
/* A connection is charged in advance for a request, and for a reply of this size. */
#define USER_RESERVED_REPLY_BYTES (UINT64_C(64) << 10)
/* The quota of USAGE_READER_BYTES, unless that of the queued bytes is larger. */
#define USER_MAX_READER_BYTES (UINT64_C(256) << 20)
/* A pool holds as much as this many users may. */
#define POOL_QUOTAS 8

struct user {
	uid_t uid;
	unsigned n_references;
	struct server *server;
	enum pool pool; /* as of its first connection */
	uint64_t usage[N_USAGES];
	struct charge memory;
};

enum quota_state {
	QUOTA_OPEN,
	QUOTA_USER_FULL,
	QUOTA_POOL_FULL,
	QUOTA_MEMORY_FULL,
};

/* NULL when out of memory. */
struct user *user_acquire(struct server *server, const struct peer *peer);
void user_release(struct user *user);

/* Says that something which held `before` now holds `after`. */
void user_account(struct user *user, enum usage usage, uint64_t before, uint64_t after);
/* Whether the user may take more of that kind. */
enum quota_state user_quota_state(struct user *user, enum usage usage);
/*
 * Changes what one stream holds from `*held` to `bytes`. False if the stream has to end, because it
 * grew beyond USER_RESERVED_BYTES while the quota is full.
 */
bool user_hold(struct user *user, enum usage usage, uint64_t *held, uint64_t bytes);
/* For a refusal, when a quota is full: which one, and the cure. */
struct quota_text {
	char text[160];
} user_explain_quota(struct user *user, enum usage usage);
