/* Who may do what to a process, live or in history. docs/security.md has the table. */
#pragma once

#include "daemon/profiler/target.h"
#include "daemon/server/settings.h"

/* The other end of a connection, as the kernel recorded it when the connection was made. */
struct peer {
	pid_t pid; /* 0 if it is outside the daemon's pid namespace */
	uid_t uid;
	gid_t gid;
	bool in_group; /* the configured one */
};

/* Each level of access includes those before it. */
enum access {
	ACCESS_NONE,
	ACCESS_SAMPLES, /* and listings, process information and history */
	ACCESS_PROVIDERS,
	ACCESS_COMMANDS, /* all that the runtime's own socket offers */
};

int access_read_peer(struct peer *peer, int fd, const struct server_settings *settings);
enum access access_decide(const struct peer *peer, const struct process_info *process,
			  const struct server_settings *settings);
/* Reads the owner afresh, into `process`, since a process can change it at any time. */
enum access access_to_target(const struct peer *peer, const struct target *target,
			     const struct server_settings *settings, struct process_info *process);
/* The cause and the cure of ACCESS_NONE. It says nothing that the peer may not know. */
const char *access_refusal(const struct peer *peer, const struct process_info *process);
