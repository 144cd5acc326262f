#include "daemon/process/credentials.h"

#include "base/array.h"
#include "base/log.h"

#include <inttypes.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

void credentials_deinit(struct credentials *credentials)
{
	free(credentials->groups);
	*credentials = (struct credentials){ 0 };
}

static int parse_groups(struct credentials *credentials, const char *text)
{
	size_t capacity = 0;
	for (char *end; text += strspn(text, " \t"), *text >= '0' && *text <= '9'; text = end) {
		if (ARRAY_RESERVE(credentials->groups, capacity, credentials->n_groups + 1) < 0)
			return -ENOMEM;
		credentials->groups[credentials->n_groups++] = (gid_t)strtoul(text, &end, 10);
	}
	return 0;
}

/* Reads the effective id. A process may switch it to its real or saved one at any time. */
static bool parse_id(const char *line, unsigned *effective, bool *can_change)
{
	unsigned real, saved;
	if (!line || sscanf(line, "%*s %u %u %u", &real, effective, &saved) != 3)
		return false;
	*can_change |= real != *effective || saved != *effective;
	return true;
}

int credentials_parse(struct credentials *credentials, const char *status,
		      bool in_our_user_namespace)
{
	const char *groups = strstr(status, "\nGroups:");
	uint64_t permitted, effective;
	if (!groups ||
	    !parse_id(strstr(status, "\nUid:"), &credentials->uid, &credentials->can_change) ||
	    !parse_id(strstr(status, "\nGid:"), &credentials->gid, &credentials->can_change) ||
	    sscanf(strstr(status, "\nCapPrm:") ?: "", " CapPrm: %" SCNx64 " CapEff: %" SCNx64,
		   &permitted, &effective) != 2)
		return -EBADMSG;
	credentials->overrides_permissions =
		in_our_user_namespace && (effective & CAP_TO_MASK(CAP_DAC_OVERRIDE));
	credentials->can_change |= permitted != 0;
	return parse_groups(credentials, groups + strlen("\nGroups:"));
}

/* setfsuid() and setfsgid() report no error, but return the id in force when given a bad one. */
static uid_t thread_uid(void)
{
	return (uid_t)setfsuid((uid_t)-1);
}

static gid_t thread_gid(void)
{
	return (gid_t)setfsgid((gid_t)-1);
}

static int read_thread_ids(struct credentials *own)
{
	int count = getgroups(0, NULL);
	own->groups = calloc((size_t)count + 1, sizeof(*own->groups));
	if (!own->groups)
		return -ENOMEM;
	own->n_groups = (size_t)MAX(getgroups(count, own->groups), 0);
	own->uid = thread_uid();
	own->gid = thread_gid();
	return 0;
}

static bool same_ids(const struct credentials *a, const struct credentials *b)
{
	return a->uid == b->uid && a->gid == b->gid && a->n_groups == b->n_groups &&
	       (a->n_groups == 0 || !memcmp(a->groups, b->groups, a->n_groups * sizeof(gid_t)));
}

static bool set_thread_ids(const struct credentials *ids)
{
	/* glibc's setgroups() would change every thread. */
	if (syscall(SYS_setgroups, ids->n_groups, ids->groups) < 0)
		return false;
	setfsgid(ids->gid);
	setfsuid(ids->uid);
	return thread_gid() == ids->gid && thread_uid() == ids->uid;
}

static bool access_capabilities(long call, struct __user_cap_data_struct *sets)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	return syscall(call, &header, sets) == 0;
}

int credentials_borrow(struct borrowed_credentials *borrowed, const struct credentials *wanted)
{
	const uint32_t to_change_ids = CAP_TO_MASK(CAP_SETUID) | CAP_TO_MASK(CAP_SETGID);
	int r = read_thread_ids(&borrowed->own);
	if (r < 0)
		return r;
	if (!access_capabilities(SYS_capget, borrowed->capabilities))
		return -errno;
	bool needs_ids = !same_ids(&borrowed->own, wanted);
	bool can_take_ids = (borrowed->capabilities[0].effective & to_change_ids) == to_change_ids;
	/* A process that overrides permissions can open whatever the daemon's own ids can. */
	if (needs_ids && !can_take_ids && !wanted->overrides_permissions)
		return -ENOKEY;
	borrowed->active = true;

	if (needs_ids && can_take_ids) {
		borrowed->changed_ids = true;
		if (!set_thread_ids(wanted))
			return -ENOMEM;
	}
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
	memcpy(sets, borrowed->capabilities, sizeof(sets));
	sets[0].effective &= wanted->overrides_permissions ? CAP_TO_MASK(CAP_DAC_OVERRIDE) : 0;
	sets[1].effective = 0;
	return access_capabilities(SYS_capset, sets) ? 0 : -errno;
}

void credentials_return(struct borrowed_credentials *borrowed)
{
	bool restored =
		!borrowed->active || access_capabilities(SYS_capset, borrowed->capabilities);
	/* A return to uid 0 raises capabilities, so they are set once more. */
	if (restored && borrowed->changed_ids)
		restored = set_thread_ids(&borrowed->own) &&
			   access_capabilities(SYS_capset, borrowed->capabilities);
	if (!restored) {
		log_error("a thread cannot get its own credentials back, so it is unsafe to go on");
		abort();
	}
	credentials_deinit(&borrowed->own);
	borrowed->active = borrowed->changed_ids = false;
}
