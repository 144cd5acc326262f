#include "daemon/server/access.h"

#include <sys/socket.h>

static bool has_supplementary_group(int fd, gid_t group)
{
	socklen_t size = 0;
	getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
	_cleanup_free_ gid_t *groups = size > 0 ? malloc(size) : NULL;
	if (!groups || getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
		return false;
	for (size_t i = 0; i < size / sizeof(*groups); i++)
		if (groups[i] == group)
			return true;
	return false;
}

int access_read_peer(struct peer *peer, int fd, const struct server_settings *settings)
{
	struct ucred credentials;
	socklen_t size = sizeof(credentials);
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0)
		return -errno;
	*peer = (struct peer){
		.pid = credentials.pid,
		.uid = credentials.uid,
		.gid = credentials.gid,
		.in_group = settings->has_group && (credentials.gid == settings->group ||
						    has_supplementary_group(fd, settings->group)),
	};
	return 0;
}

enum access access_decide(const struct peer *peer, const struct process_info *process,
			  const struct server_settings *settings)
{
	/* The kernel's rule for ptrace wants the group to match as well as the user. */
	bool may_ptrace =
		peer->uid == process->uid && peer->gid == process->gid && process->owner_may_trace;
	if (peer->uid == 0 || may_ptrace)
		return ACCESS_COMMANDS;
	if (peer->in_group)
		return settings->group_may_forward ? ACCESS_PROVIDERS : ACCESS_SAMPLES;
	return ACCESS_NONE;
}

enum access access_to_target(const struct peer *peer, const struct target *target,
			     const struct server_settings *settings, struct process_info *process)
{
	*process = target_status(target)->process;
	/* Reading the owner is slow, and a stranger's listing would do it for every target. */
	if (peer->uid != 0 && !peer->in_group &&
	    !process_runs_as(target_process(target), peer->uid))
		return ACCESS_NONE;
	if (process_read_owner(target_process(target), process) < 0)
		process->owner_may_trace = false;
	return access_decide(peer, process, settings);
}

const char *access_refusal(const struct peer *peer, const struct process_info *process)
{
	if (peer->uid == process->uid)
		return "access denied: the kernel would not let you debug this process, as it has "
		       "another group, more privileges or is not dumpable; ask as root or as a "
		       "member of the daemon's group";
	return "access denied: the process is another user's; ask as that user, as root or as a "
	       "member of the daemon's group";
}
