nettracectl(1)

# NAME

nettracectl - profile .NET processes through nettraced, now or in the past

# SYNOPSIS

*nettracectl* [*--runtime-dir* _DIR_] _COMMAND_ [_OPTION_]...

# DESCRIPTION

*nettracectl* is a client of *nettraced*(8), and needs no privileges. It sees your
own processes; root and members of the group _nettrace_ see all.

*--runtime-dir* _DIR_
	Where the daemon's sockets are. Default: _/run/nettraced_.

*-h*, *--help*
	List the commands or, after a command, its options.

*--version*
	Print the version.

# COMMANDS

## ps

List the .NET processes that can be traced or have history. One that cannot be
traced has the reason in place of its socket. Takes *--json*.

## status

Show the daemon's rates, losses, cost and history. Takes *--json*.

## profiles

List the named sets of providers, including those of *nettraced.conf*(5). Takes
*--json*.

## stacks

Print where every thread of a process is now, with equal stacks grouped.

## top

Watch the hottest methods of a process. The key *s* sorts by self or total time,
*m* hides native frames, space pauses and *q* quits.

*--delay* _TIME_
	The time between updates. Default: 2s.

## record

Trace a process from now on, or start one that is given after *--*. Enter, Ctrl+C,
*--duration* or the process's exit ends the trace with a whole file.

*--profile* _NAME_
	A named set of providers. Default: _runtime-basic_.

*--providers* _LIST_
	Further providers, separated by commas, each as
	_Name[:Keywords[:Level[:key=value;...]]]_. Keywords are hex, or the runtime's
	names joined by _+_.

*--buffersize* _MB_
	How much the daemon may queue for this trace. Default: 64.

## dump

Save a stretch of history, also of a process that has gone. Here *-p* means the
newest process that had the pid, and *-n* every process of that name.

*--since* _TIME_, *--until* _TIME_
	The range; by default, the last 10 minutes. A time is local unless it names a
	zone: _10m_ (ago), _03:15_, _yesterday 23:50_, _2026-03-14T03:15:20Z_. What
	logs and dashboards print works too: _Mar 14 03:15:20_, _now-1h_.

## report

Print the hottest methods of the .nettrace file that follows, or convert it with
*-o*. This needs no daemon, and also reads the traces of *dotnet-trace collect*
and *dotnet-trace collect-linux*.

## serve

Serve profiles and metrics over HTTP. _nettraced-serve.service_ runs it, and
*nettracectl serve --help* lists the routes.

*--listen* _ADDRESS_:_PORT_
	Where to listen, such as _127.0.0.1:9780_.

*--token-file* _FILE_
	Holds the bearer token that requests must carry. Any address but loopback
	needs one. Without one, every local user can read all that the user of this
	command can.

# OPTIONS OF SEVERAL COMMANDS

*-p*, *--pid* _PID_++
*-n*, *--name* _NAME_
	The process, as *ps* shows it. _shop_ and _Shop.dll_ find _Shop_ too.

*-d*, *--duration* _TIME_
	Stop after this long: _30s_, _5m_ or _00:01:30_.

*--interval* _MS_
	The time between samples, from 0.1 to 2000 milliseconds.

*--mode* cpu | wall
	Running threads only, or waiting ones too.

*--frames* all | managed
	Whether native and kernel frames are kept.

*-o*, *--output* _FILE_
	Write here; may be repeated. The name picks the format: _.nettrace_, _.html_ (a
	flame graph), _.pb.gz_ (pprof) or _.folded_.

*--format* nettrace | html | pprof | folded
	The format, where the name gives none, as with *-o -*.

*--inclusive*
	Sort by total time instead of self time.

*--rows* _N_
	How many methods to list.

# EXAMPLES

What is hot now, what is it waiting for, and what just happened:

```
nettracectl top -n Shop
nettracectl stacks -n Shop
nettracectl dump -n Shop --since 10m -o shop.html
```

# EXIT STATUS

0 on success, 1 on failure and 2 for a wrong command line. If a command that
*record* started exits first, its status is passed on.

# SEE ALSO

*nettraced*(8), *nettraced.conf*(5)
