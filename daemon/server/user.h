/* What one user's clients hold of the daemon, so that no user can crowd out another. */
#pragma once

#include "daemon/server/state.h"

/* A stream may always queue this much: a user's stuck client must not starve their others. */
#define USER_RESERVED_BYTES (UINT64_C(1) << 20)

struct user {
	uid_t uid;
	unsigned n_references;
	unsigned n_connections; /* that carry no stream */
	unsigned n_streams;	/* sessions and history dumps */
	uint64_t queued_bytes;
};

/* NULL when out of memory. */
struct user *user_acquire(struct server *server, uid_t uid);
void user_release(struct server *server, struct user *user);
