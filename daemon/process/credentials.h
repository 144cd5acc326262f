/*
 * The rights with which a process opens files, and a way for one thread to borrow them.
 *
 * The daemon can read any file, so it must never follow a path that a target chose with its own
 * rights. Linux keeps credentials for each thread: between credentials_borrow() and
 * credentials_return() the kernel checks this thread's file access as it would the target's, ACLs
 * included, and other threads are unaffected. Only the file-system ids change, so the target's user
 * gains no right to signal or trace the daemon.
 */
#pragma once

#include <linux/capability.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct credentials {
	uid_t uid;
	gid_t gid;
	gid_t *groups;
	size_t n_groups;
	bool overrides_permissions; /* it has CAP_DAC_OVERRIDE, in the daemon's user namespace */
	bool can_change;	    /* it has capabilities or other ids, so all this may change */
};

void credentials_deinit(struct credentials *credentials);
/* From the text of /proc/PID/status. */
int credentials_parse(struct credentials *credentials, const char *status,
		      bool in_our_user_namespace);

/* What the thread had before. Holds nothing when zeroed. */
struct borrowed_credentials {
	bool active, changed_ids;
	struct credentials own;
	struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3];
};

/*
 * Call credentials_return() after a failure too. -ENOKEY: the ids are not the daemon's own, and it
 * lacks CAP_SETUID or CAP_SETGID; the thread then keeps its own credentials.
 */
int credentials_borrow(struct borrowed_credentials *borrowed, const struct credentials *wanted);
void credentials_return(struct borrowed_credentials *borrowed);
