#include "daemon/server/user.h"

#include "proto/ipc.h"

/* A stream's queue, merge, reader and writer may each grow by USER_RESERVED_BYTES. */
#define STREAM_RESERVED_BYTES (4 * USER_RESERVED_BYTES)
#define CONNECTION_RESERVED_BYTES (IPC_MESSAGE_MAX + USER_RESERVED_REPLY_BYTES)
/* A user whose memory is used up can still ask why, and stop a session. */
#define CONNECTIONS_WITHOUT_MEMORY 4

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
		struct payer payer = { server->ledger, process_client_payer(peer->pid, peer->uid) };
		user->memory = (struct charge){ payer, RESOURCE_MEMORY, 0 };
	}
	user->n_references++;
	return user;
}

void user_release(struct user *user)
{
	if (--user->n_references > 0)
		return;
	map_remove(&user->server->users, user->uid);
	charge_release(&user->memory);
	free(user);
}

static uint64_t bytes_of(enum usage usage, uint64_t amount)
{
	if (usage == USAGE_CONNECTIONS)
		return amount * CONNECTION_RESERVED_BYTES;
	return usage == USAGE_STREAMS ? amount * STREAM_RESERVED_BYTES : amount;
}

/* Whether the user's share has room for all that they hold, and `extra_bytes` more. */
static bool cover_memory(struct user *user, uint64_t extra_bytes)
{
	uint64_t bytes = extra_bytes;
	for (enum usage usage = 0; usage < N_USAGES; usage++)
		bytes += bytes_of(usage, user->usage[usage]);
	return charge_cover(&user->memory, bytes) >= 0;
}

void user_account(struct user *user, enum usage usage, uint64_t before, uint64_t after)
{
	user->usage[usage] += after - before;
	user->server->pools[user->pool][usage] += after - before;
	cover_memory(user, 0);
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
	case USAGE_READER_BYTES:
		return MAX(settings->max_queued_bytes_per_user, USER_MAX_READER_BYTES);
	default:
		return UINT64_MAX / POOL_QUOTAS;
	}
}

enum quota_state user_quota_state(struct user *user, enum usage usage)
{
	const struct server *server = user->server;
	uint64_t quota = quota_of(&server->settings, usage);
	/* Past the quota a few more bytes may be queued, but not past the memory, so that goes
	 * first. */
	if (usage == USAGE_QUEUED_BYTES && !cover_memory(user, 1))
		return QUOTA_MEMORY_FULL;
	if (user->usage[usage] >= quota)
		return QUOTA_USER_FULL;
	if (server->pools[user->pool][usage] >= POOL_QUOTAS * quota)
		return QUOTA_POOL_FULL;
	if (usage == USAGE_CONNECTIONS && user->usage[usage] < CONNECTIONS_WITHOUT_MEMORY)
		return QUOTA_OPEN;
	return cover_memory(user, bytes_of(usage, 1)) ? QUOTA_OPEN : QUOTA_MEMORY_FULL;
}

bool user_hold(struct user *user, enum usage usage, uint64_t *held, uint64_t bytes)
{
	uint64_t before = TAKE(*held, bytes);
	user_account(user, usage, before, bytes);
	return bytes <= MAX(before, USER_RESERVED_BYTES) ||
	       user_quota_state(user, usage) == QUOTA_OPEN;
}

struct quota_text user_explain_quota(struct user *user, enum usage usage)
{
	static const struct {
		const char *what, *setting;
		unsigned shift;
	} words[N_USAGES] = {
		[USAGE_CONNECTIONS] = { "connections", "max-connections-per-user", 0 },
		[USAGE_STREAMS] = { "sessions", "max-sessions-per-user", 0 },
		[USAGE_QUEUED_BYTES] = { "KB unread", "max-queued-per-user", 10 },
		[USAGE_READER_BYTES] = { "MB of runtimes' stacks and metadata",
					 "max-queued-per-user", 20 },
	};
	enum quota_state state = user_quota_state(user, usage);
	if (state != QUOTA_USER_FULL && state != QUOTA_POOL_FULL)
		return (struct quota_text){
			"this user's targets and clients have used up their share "
			"of the daemon's memory; close some, or raise max-memory"
		};
	const char *who = "this user already has";
	uint64_t quota = quota_of(&user->server->settings, usage);
	if (state == QUOTA_POOL_FULL) {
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
