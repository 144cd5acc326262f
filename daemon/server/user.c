#include "daemon/server/user.h"

struct user *user_acquire(struct server *server, uid_t uid)
{
	struct user *user = map_get_pointer(&server->users, uid);
	if (!user) {
		user = calloc(1, sizeof(*user));
		if (!user || map_put_pointer(&server->users, uid, user) < 0) {
			free(user);
			return NULL;
		}
		user->uid = uid;
	}
	user->n_references++;
	return user;
}

void user_release(struct server *server, struct user *user)
{
	if (--user->n_references > 0)
		return;
	map_remove(&server->users, user->uid);
	free(user);
}
