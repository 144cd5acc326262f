nettraced(8)

# NAME

nettraced - profiler and flight recorder for .NET processes

# SYNOPSIS

*nettraced* [*--config* _FILE_] [*--pid* _PID_]... [*--cgroup* _PATH_]... [*--*_SETTING_ _VALUE_]...

*nettraced --check-config* [_FILE_]

# DESCRIPTION

*nettraced* samples .NET processes from outside, with perf timers and eBPF.
A target needs no restart and no setting, and is never stopped. The daemon
keeps a history of each target, and gives each a socket that speaks the
runtime's own diagnostics protocol:

```
dotnet-trace collect --diagnostic-port /run/nettraced/1234.sock,connect
```

*nettracectl*(1) lists the targets, records them and reads the history. Root may
trace every process and other users their own. Members of the group _nettrace_
may sample all.

The daemon stays in the foreground and logs to standard error. It is usually
started by _nettraced.service_.

# OPTIONS

*--config* _FILE_
	Read the settings from _FILE_, which must exist, instead of
	_/etc/nettraced.conf_, which need not.

*--check-config* [_FILE_]
	Check the file and the flags, print the settings that result, and exit. This
	needs no privileges.

*--pid* _PID_
	Capture this process. With *--pid* or *--cgroup*, no other process is read.
	Both may be repeated.

*--cgroup* _PATH_
	Capture this cgroup and those below it. _PATH_ is its folder, or the path
	after _0::_ in _/proc/PID/cgroup_. It must exist.

*-h*, *--help*
	List the flags with their defaults, and exit.

*--version*
	Print the version and exit.

Every setting of *nettraced.conf*(5) is a flag too, and the flag wins:
*--interval 5*, *--record-interval 20*, *--no-record*, *--runtime-dir* _DIR_.

# SIGNALS

*SIGHUP*
	Read the file again. Sessions carry on. If the file is bad, the log names the
	line and the old settings stay.

*SIGTERM*, *SIGINT*
	End every session with a well-formed trace that says it was cut short, save
	the history, and exit.

# CAPABILITIES

The daemon names any of these that it lacks, and drops all others before it
serves anyone.

*CAP_BPF*
	Loads the BPF programs.

*CAP_PERFMON*
	Runs the sampling timers, and lets the programs read registers and stacks.

*CAP_SYS_PTRACE*
	Reads the targets' memory and _/proc_ entries. The daemon never calls
	*ptrace*(2) and never writes to a target, but this capability would let it
	open _/proc/PID/mem_ for writing.

*CAP_DAC_OVERRIDE*
	Opens the memory of other users' processes, and the files that they have
	mapped.

*CAP_SETUID*, *CAP_SETGID*
	Optional. Opens debug files and the runtime's socket with the target's own
	rights. Without them, other users' targets get only the debug files that
	everyone can read.

*CAP_SYSLOG*
	Optional. Names kernel frames. The unit does without it, by giving
	_/proc/kallsyms_ as standard input.

*CAP_CHECKPOINT_RESTORE*
	Optional. Opens libraries that were deleted or replaced after loading.

*CAP_SYS_ADMIN*
	Only at the start, and only where _kernel.perf_event_paranoid_ is above 2, as
	on Debian and Ubuntu. Opens the timers.

When it runs as root, the daemon also keeps *CAP_KILL*, to end the ELF reader,
which then runs as another user.

# FILES

_/etc/nettraced.conf_
	Settings.

_/run/nettraced/PID.sock_
	One target's socket.

_/run/nettraced/control.sock_
	Status, listings and history.

_/var/lib/nettraced/_
	History.

# EXIT STATUS

0 after a clean end or a successful check; otherwise the log says what is wrong.

# SEE ALSO

*nettracectl*(1), *nettraced.conf*(5)
