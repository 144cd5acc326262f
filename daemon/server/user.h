/*
 * What one user's clients hold of the daemon, so that no user can crowd out another. One person may
 * command many uids, so each also draws on a pool: root's, the daemon's group's, or everyone
 * else's.
 */
#pragma once

#include "daemon/server/access.h"
#include "daemon/server/state.h"

/* A stream may always hold this much: a user's stuck client must not starve their others. */
#define USER_RESERVED_BYTES (UINT64_C(1) << 20)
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
};

enum quota_state {
	QUOTA_OPEN,
	QUOTA_USER_FULL,
	QUOTA_POOL_FULL,
};

/* NULL when out of memory. */
struct user *user_acquire(struct server *server, const struct peer *peer);
struct user *user_ref(struct user *user);
void user_release(struct user *user);

/* Says that something which held `before` now holds `after`. */
void user_account(struct user *user, enum usage usage, uint64_t before, uint64_t after);
enum quota_state user_quota_state(const struct user *user, enum usage usage);
/* For a refusal, when a quota is full: which one, and the cure. */
struct quota_text {
	char text[160];
} user_explain_quota(const struct user *user, enum usage usage);
