#include "daemon/server/user.h"

struct user *user_acquire(struct server *server, const struct peer *peer)
{
	struct user *user = map_get_pointer(&server->users, peer->uid);
	if (!user) {
		user = calloc(1, sizeof(*user));
		if (!user || map_put_pointer(&server->users, peer->uid, user) < 0) {
			free(user);
			return NULL;
		}
		user->uid = peer->uid;
		user->server = server;
		user->pool = peer->uid == 0 ? POOL_ROOT : peer->in_group ? POOL_GROUP : POOL_OTHERS;
	}
	return user_ref(user);
}

struct user *user_ref(struct user *user)
{
	user->n_references++;
	return user;
}

void user_release(struct user *user)
{
	if (--user->n_references > 0)
		return;
	map_remove(&user->server->users, user->uid);
	free(user);
}

void user_account(struct user *user, enum usage usage, uint64_t before, uint64_t after)
{
	user->usage[usage] += after - before;
	user->server->pools[user->pool][usage] += after - before;
}

static uint64_t quota_of(const struct server_settings *settings, enum usage usage)
{
	switch (usage) {
	case USAGE_CONNECTIONS:
		return settings->max_connections_per_user;
	case USAGE_STREAMS:
		return settings->max_sessions_per_user;
	case USAGE_QUEUED_BYTES:
		return settings->max_queued_bytes_per_user;
	default:
		return MAX(settings->max_queued_bytes_per_user, USER_MAX_READER_BYTES);
	}
}

enum quota_state user_quota_state(const struct user *user, enum usage usage)
{
	const struct server *server = user->server;
	uint64_t quota = quota_of(&server->settings, usage);
	if (user->usage[usage] >= quota)
		return QUOTA_USER_FULL;
	return server->pools[user->pool][usage] >= POOL_QUOTAS * quota ? QUOTA_POOL_FULL
								       : QUOTA_OPEN;
}

struct quota_text user_explain_quota(const struct user *user, enum usage usage)
{
	static const struct {
		const char *what, *setting;
		unsigned shift;
	} words[N_USAGES] = {
		[USAGE_CONNECTIONS] = { "connections", "max-connections-per-user" },
		[USAGE_STREAMS] = { "sessions", "max-sessions-per-user" },
		[USAGE_QUEUED_BYTES] = { "KB unread", "max-queued-per-user", 10 },
		[USAGE_READER_BYTES] = { "MB of runtimes' stacks and metadata",
					 "max-queued-per-user", 20 },
	};
	const char *who = "this user already has";
	uint64_t quota = quota_of(&user->server->settings, usage);
	if (user_quota_state(user, usage) == QUOTA_POOL_FULL) {
		who = user->pool == POOL_GROUP
			      ? "the members of the daemon's group already have"
			      : "the users outside the daemon's group already have";
		quota *= POOL_QUOTAS;
	}
	struct quota_text out;
	snprintf(out.text, sizeof(out.text), "%s %ju %s; close some clients, or raise %s", who,
		 (uintmax_t)(quota >> words[usage].shift), words[usage].what, words[usage].setting);
	return out;
}
