nettraced.conf(5)

# NAME

nettraced.conf - settings of the .NET profiler

# DESCRIPTION

_/etc/nettraced.conf_ holds one _setting = value_ to a line. A *#* or *;* starts
a comment, at the start of a line or after a space. In a setting's name, letter
case, dashes and underscores do not matter. Every setting is also a flag of
*nettraced*(8), and the flag wins.

The file is UTF-8, with any line endings, and may start with a BOM. If a single
value is set twice, the later line wins and the log warns of it.

Times take the units us, ms, s, min, h, d, w and y, also spelt out: _500µs_,
_1h30m_, _1 week_. An age needs a unit, and _1M_ is refused, as it could mean a
minute or a month. An _MS_ value without a unit is in milliseconds; it runs from
0.1 to 2000, and 0 means the default.

Sizes take K, M, G and T, which are powers of 1024 however they are spelt. A
_PERCENT_ needs its sign, and is of all CPUs together. A switch takes yes, true,
on or 1, and no, false, off or 0.

Lists are separated by commas, with quotes around an entry that holds a space.
Further lines add to a list, and flags replace it. _["a", "b"]_ and _a|b_ are
refused.

Check a file with *nettraced --check-config*, and apply it with
*systemctl reload nettraced*. The log lists what changed, and what needs a restart.
Users and groups are looked up in the background, so a slow directory service
delays only the reload.

# TARGETS

With no *include-* setting, every .NET process is traced; otherwise those that
match any of them. A process that matches an *exclude-* setting is never traced.

*include-name* = _NAME_, ...++
*exclude-name* = _NAME_, ...
	The program's name as *nettracectl ps* shows it, or a shell pattern. It is
	_Shop_ for both _./Shop_ and _dotnet Shop.dll_.

*include-user* = _USER_, ...++
*exclude-user* = _USER_, ...
	The process's owner, by name or number.

*include-cgroup* = _PATH_, ...++
*exclude-cgroup* = _PATH_, ...
	A cgroup with all below it, such as _/system.slice/shop.service_. Its folder
	under _/sys/fs/cgroup_ will do too.

# SAMPLING

*interval* = _MS_
	The time between a session's samples, if neither the client nor the target
	sets it. Default: 1ms.

*session-budget* = _PERCENT_
	The largest share of the machine's CPU time that sampling may take while a
	session runs. Past it, ticks are skipped. Default: 5%.

*wait-capture* = auto | resume | switch-out
	When a waiting thread's stack is taken: as it resumes, which needs a kernel
	with the _sched_exit_tp_ tracepoint, or as it is switched out. Needs a
	restart. Default: auto.

*breakpoints* = yes | no
	Sample allocations and throws with two of each CPU's four hardware
	breakpoints. Without them, timer ticks give rough shares, and totals stay
	exact. Needs a restart. Default: yes.

# FLIGHT RECORDER

*record* = yes | no
	Whether history is kept. What is there already can be read either way.
	Default: yes.

*record-interval* = _MS_
	The time between recorded samples. Default: 10ms.

*record-budget* = _PERCENT_
	The largest share of the machine's CPU time that sampling may take while no
	session runs. Default: 1%.

*history-size* = _SIZE_
	The most disk space for all history. Default: 1GB.

*history-age* = _TIME_
	How long history is kept. Default: 24h.

# ACCESS

*group* = _GROUP_
	The group, by name or number, whose members may sample every target and read
	all history; or _none_. The default counts only if that group exists.
	Default: nettrace.

*group-may-forward* = yes | no
	Whether its members may also switch on the runtime's own providers in other
	users' processes. Those can force a collection or show application data.
	Default: no.

*mask-secrets* = yes | no
	Whether what looks like a secret on a target's command line is replaced by
	three asterisks in traces and in history. Default: yes.

*connect* = _PATH_, ...
	Sockets on which a collector such as dotnet-monitor listens. Each is told of
	the targets that its owner may trace.

# LIMITS ON CLIENTS

*min-user-interval* = _MS_
	The fastest sampling for users other than root. A faster request is slowed
	to this. Default: 1ms.

*max-connections-per-user* = _N_
	Connections that one user may have open. Default: 128.

*max-sessions-per-user* = _N_
	Sessions that one user may run. Default: 64.

*max-buffer* = _SIZE_
	The most data queued for one slow session, whatever its client asks for.
	Default: 64MB.

*max-queued-per-user* = _SIZE_
	The same for all of one user's sessions together. Default: 128MB.

# THE DAEMON

*max-memory* = _SIZE_
	The most memory that the daemon and its reader processes may use, by its own
	accounting. One user gets at most half of what the others leave free, and
	root seven eighths. At least 256MB. Default: 2GB.

*runtime-dir* = _DIR_
	Where the sockets are. Needs a restart, and the same change in the units.
	Default: /run/nettraced.

*state-dir* = _DIR_
	Where history is kept. Needs a restart, and _ReadWritePaths=_ in the unit.
	Default: /var/lib/nettraced.

*log-level* = error | warning | info | debug
	How much is logged. Default: info.

# PRESETS

A section *[profile* _NAME_*]* defines a preset, a set of providers for
*nettracectl record --profile*, or replaces the built-in one of that name. It
has a *description*, and *providers* in the syntax of dotnet-trace, on one line
or several.

# EXAMPLE

```
exclude-name = pwsh, VBCSCompiler
history-size = 5GB
history-age = 7d

[profile exceptions]
description = Samples, and every exception thrown
providers = Microsoft-DotNETCore-SampleProfiler
providers = Microsoft-Windows-DotNETRuntime:Exception:Informational
```

# SEE ALSO

*nettraced*(8), *nettracectl*(1)
