/*
 * A command and the processes beneath it. It shares our process group, for the terminal's sake, so
 * they cannot be signalled as one. Each is held by a pidfd: it stays in the family when its parent
 * ends, and a later owner of its pid is never taken for it.
 */
#pragma once

#include "base/map.h"

#include <stdbool.h>
#include <sys/types.h>

/* Empty when zeroed. */
struct family {
	struct map members; /* by pid: its pidfd plus one */
};

/* Forgets the members, and sends them no signal. */
void family_deinit(struct family *family);
/* `pid` must be a child that has not been waited for. */
int family_add_child(struct family *family, pid_t pid);
/* Whether the process is a member, or is beneath one. */
bool family_includes(const struct family *family, pid_t pid);
/* Takes in every process that is beneath a member now. */
void family_gather(struct family *family);
void family_signal(const struct family *family, int signal_number);
bool family_is_alive(const struct family *family);
