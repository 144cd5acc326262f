#include "daemon/service/privileges.h"

#include "base/buffer.h"
#include "base/log.h"

#include <sys/capability.h>
#include <sys/prctl.h>

/* From this level on, Debian's and Ubuntu's kernels demand CAP_SYS_ADMIN for perf events. */
#define PERF_PARANOID_ADMIN_ONLY 3

/* Only these are kept after start-up. docs/installing.md lists the same. */
static const struct capability {
	cap_value_t value;
	const char *name;
	const char *purpose;
	bool optional;
} capabilities[] = {
	{ CAP_BPF, "CAP_BPF", "to load BPF programs", .optional = false },
	{ CAP_PERFMON, "CAP_PERFMON", "to run sampling timers", .optional = false },
	{ CAP_SYS_PTRACE, "CAP_SYS_PTRACE", "to read other processes' memory", .optional = false },
	{ CAP_DAC_OVERRIDE, "CAP_DAC_OVERRIDE", "to open the files that processes have mapped",
	  .optional = false },
	{ CAP_SETUID, "CAP_SETUID", "to open private debug files as a target's user",
	  .optional = true },
	{ CAP_SETGID, "CAP_SETGID", "to open them with its groups", .optional = true },
	{ CAP_SYSLOG, "CAP_SYSLOG", "to name kernel frames", .optional = true },
	{ CAP_CHECKPOINT_RESTORE, "CAP_CHECKPOINT_RESTORE",
	  "to read libraries that were replaced on disk", .optional = true },
};

static void cap_freep(cap_t *set)
{
	cap_free(*set);
}

static bool holds(cap_t set, cap_value_t value)
{
	cap_flag_value_t held = CAP_CLEAR;
	return cap_get_flag(set, value, CAP_EFFECTIVE, &held) == 0 && held == CAP_SET;
}

static int read_perf_event_paranoid(void)
{
	char text[16];
	_cleanup_(fclosep) FILE *file = fopen("/proc/sys/kernel/perf_event_paranoid", "re");
	return file && fgets(text, sizeof(text), file) ? (int)strtol(text, NULL, 10) : 0;
}

bool privileges_drop_ends_perf_events(void)
{
	return read_perf_event_paranoid() >= PERF_PARANOID_ADMIN_ONLY;
}

static void add_missing(struct buffer *list, const char *name, const char *purpose)
{
	buffer_printf(list, "%s%s (%s)", list->size ? ", " : "", name, purpose);
}

int privileges_check(bool has_kernel_symbols)
{
	_cleanup_(cap_freep) cap_t set = cap_get_proc();
	if (!set)
		return log_failure(-errno, "cannot read the capabilities: %m");

	_cleanup_(buffer_deinit) struct buffer needed = { 0 }, wanted = { 0 };
	bool admin = holds(set, CAP_SYS_ADMIN);
	for (size_t i = 0; i < ARRAY_SIZE(capabilities); i++) {
		const struct capability *capability = &capabilities[i];
		bool is_spared = capability->value == CAP_SYSLOG && has_kernel_symbols;
		if (!holds(set, capability->value) && !is_spared)
			add_missing(capability->optional ? &wanted : &needed, capability->name,
				    capability->purpose);
	}
	if (!admin && privileges_drop_ends_perf_events())
		add_missing(&needed, "CAP_SYS_ADMIN",
			    "to open timers while kernel.perf_event_paranoid is above 2");

	if (needed.size > 0)
		return log_failure(-EPERM,
				   "missing %s; start it with `systemctl start nettraced` or as "
				   "root, or add these to its container",
				   buffer_string(&needed));
	if (wanted.size > 0)
		log_warning("running without %s; add that to the unit or the container",
			    buffer_string(&wanted));
	return 0;
}

static void keep_if_held(cap_t kept, cap_t held, cap_value_t value)
{
	if (!holds(held, value))
		return;
	cap_set_flag(kept, CAP_PERMITTED, 1, &value, CAP_SET);
	cap_set_flag(kept, CAP_EFFECTIVE, 1, &value, CAP_SET);
}

int privileges_drop(void)
{
	_cleanup_(cap_freep) cap_t held = cap_get_proc(), kept = cap_init();
	if (!held || !kept)
		return log_failure(-errno, "cannot read the capabilities: %m");

	for (size_t i = 0; i < ARRAY_SIZE(capabilities); i++)
		keep_if_held(kept, held, capabilities[i].value);
	/* Root runs the ELF reader as another user, and must be able to end it. */
	if (geteuid() == 0)
		keep_if_held(kept, held, CAP_KILL);
	/*
	 * An empty inheritable set empties the ambient one too. Without no_new_privs, root would
	 * get everything back at its next exec.
	 */
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || cap_set_proc(kept) < 0)
		return log_failure(-errno,
				   "cannot drop capabilities: %m; allow the capset system call");
	return 0;
}
