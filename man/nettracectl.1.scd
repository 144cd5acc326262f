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

## why

Say what went wrong, when, and at which line, the most harmful first. It reads the
last hour of history, or *--since* to *--until*, or the .nettrace file that
follows. With no process named, it looks at all that you may see. Include some quiet
time in the range. *--since start* adds the steps of the main thread's start-up.
Takes *--json*, and *-o* _FILE.html_ for a page of the findings and their graphs.

*--check*
	Exit with status 3 if there are findings.

## diff

Say which of the application's methods take more or less than they did, in two
.nettrace files, or in the history of *-n* _NAME_ before and after a time. Warm-up
is left out, and only a change beyond the noise is marked. Takes *--json*, and
*-o* _FILE.html_ to draw it.

*--at* _TIME_
	Where history is split. Default: when the newest build first ran. The range
	is an hour on each side, unless *--since* or *--until* is given.

## ps

List the .NET processes that can be traced or have history. One that cannot be
traced has the reason in place of its socket, and one that has ended says there
how and when. Takes *--json*.

*--all*
	List every run that has ended, not only the last three of each name.

## status

Show the daemon's rates, losses, cost and history. Takes *--json*.

## profiles

List the presets, which are named sets of providers, including those of
*nettraced.conf*(5). Takes *--json*.

## stacks

Print where every thread of a process is now, with equal stacks grouped and
their threads' names and endpoints. A deadlock comes first, and then each request
or task that is suspended in an await. Takes *--json*.

## top

Watch the hottest methods of a process. The key *s* sorts by self or total time,
*m* hides native frames, *a* hides all but the application's, *l* shows lines,
space pauses and *q* quits.

*--delay* _TIME_
	The time between updates. Default: 2s.

## record

Trace a process from now on, or start one that is given after *--*. Enter, Ctrl+C,
*--duration* or the process's exit ends the trace with a whole file. Without *-o*,
the file is _NAME-DATE-TIME.nettrace_, numbered if that is taken.

With a command, *record* traces the first .NET process that the command starts, and
says how much of the start-up it missed. For *dotnet run* that is the SDK, so name
the built program. The command keeps the terminal, so Enter goes to it. If the
trace ends first, the command and its descendants get SIGTERM, and SIGKILL 10 s
later. With *-o -*, what the command prints goes to standard error.

*--profile* _NAME_
	A preset, in any letter case; may be repeated. Besides samples, the built-in
	ones enable these events of Microsoft-Windows-DotNETRuntime: _runtime-basic_
	(the default) 0x4C14FCCBD at Informational, _gc_ 0x1 at Verbose, and
	_gc-collect_ 0x1 at Informational. _none_ has no events and no samples. If
	the daemon will not forward events and you named none, you get samples and
	a warning.

*--providers* _LIST_
	Further providers, separated by commas, each as
	_Name[:Keywords[:Level[:key=value;...]]]_. Keywords are hex, or the runtime's
	names joined by _+_. A name may be a well-known provider's GUID.

*--buffersize* _MB_
	How much the daemon may queue for this trace. Default: 64.

*--listen* [_ADDRESS_:]_PORT_
	Record a Blazor WebAssembly or browser-wasm app, which needs no daemon. A port
	alone is on 127.0.0.1. Closing the tab also ends the trace with a whole file.

	Build the app with _EnableDiagnostics_ set to _true_ and
	_WasmPerformanceInstrumentation_ to _all_. Serve it cross-origin isolated, or
	its sampler may slow it greatly. Once *record* is waiting, type
	_getDotnetRuntime(0).connectDSRouter("ws://127.0.0.1:PORT")_ in the browser's
	console, or load the app with that URL in _DOTNET\_DiagnosticPorts_. The app's
	_DOTNET\_EventPipeThreadSamplingRate_ is the interval in milliseconds.

*--origin* _URL_
	Take only the page that is served from here, such as _https://shop.example_;
	may be repeated. The default is any page from loopback. An address of
	*--listen* other than loopback needs it.

## dump

Save a stretch of history, also of a process that has gone. Here *-p* means the
newest process that had the pid, and *-n* every process of that name. Both may be
repeated. A page of over a busy hour is drawn from fewer samples, and says so.

*--all*
	Every process that you may see, in place of *-p* and *-n*.

*--since* _TIME_, *--until* _TIME_
	The range; by default, the last 10 minutes. See *TIMES*.

## report

Print the hottest methods of the .nettrace file that follows, or convert it with
*-o*. This needs no daemon. The table is of CPU time unless *--mode* is given.
Under it are the causes that stand out, such as GC and locks; *--json* prints all
of them. *-p*, *-n*, *--since* and *--until* choose a part of the file.

A file that is cut off or damaged gives what comes before that point, with a
warning; converting it to .nettrace makes one that the stock tools open. There is
also a warning if the daemon had cut the trace short.

A trace of the runtime's own sampler gives the numbers of
*dotnet-trace report topN*, which are always wall time. Like that command, *report*
counts allocation ticks and EventSource events as samples, and warns if that
affects 1% of the time or more. Unlike it, *report* does not add the time of
awaited tasks from TplEventSource events.

In the nettrace 6 of *dotnet-trace collect-linux*, _cpu_ events are CPU time, and
_cswitch_ events are waits that end in [off-cpu]. With several processes, each has
a root frame. Managed there means that the innermost frame is managed code, and
code that the file does not name is _?_ in its module.

## serve

Serve history, profiles and metrics over HTTP, for browsers and scrapers.
_nettraced-serve.service_ runs it, and *nettracectl serve --help* lists the routes.

*--listen* _ADDRESS_:_PORT_
	Where to listen, such as _127.0.0.1:9780_.

*--token-file* _FILE_
	Holds the bearer token that requests must carry. A browser asks for it as a
	password, under any user name. Any address but loopback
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

*--mode* _MODE_
	What to show. _cpu_ is the time of running threads, and _wall_ that of waiting
	ones too. _allocations_ is bytes and _exceptions_ is throws, each by place and
	type. _locks_ is time waited for locks, by where the waiter was, and _holders_
	the same time by where the holder was. _deadlocks_ is the time of threads
	that wait for each other, _growth_ the bytes that the heap gained and kept, and
	_crash_ the last stack of a process that crashed. _awaits_ is the time that
	requests and other async work were suspended, by chain of async methods.

*--frames* all | managed | app
	Which frames are kept: _managed_ leaves out native and kernel ones, and _app_
	all but the application's own. Their time goes to the caller that is kept.

*--app* _NAME_,...
	The assemblies, libraries or namespaces that are the application, in place of
	the built-in rule. _Shop_ covers _Shop.Core_ too, and _Shop\*_ also _Shopping_.

*--lines*
	Keep frames apart by line, and write each as _NAME at FILE:LINE_. A caller's
	line is that of its call. pprof and the flame graph hold lines in any case.

*--names* source | runtime
	The spelling: _Shop.Cart.TotalAsync_, or _Shop!Shop.Cart+<TotalAsync>d\_\_4.MoveNext()_.
	The default is _source_ for the flame graph, *top*, *why* and *diff*, and else
	_runtime_.
	Inlined methods are frames with _source_, with *--lines* and in pprof.

*--symbols* _DIR_
	Add lines and native names from the PDBs and debug files in this folder, at
	any depth; may be repeated. A file of another build is not used, with a warning.

*--thread* _NAME_ | _ID_
	Only the samples of threads with this whole name, or of this thread.

*--endpoint* _ENDPOINT_
	Only what was done for requests to this endpoint, such as 'GET /orders/{id}'. A
	route's template alone stands for all its methods.

*--by* thread | endpoint
	Start each stack with a frame _[thread NAME]_ or _[endpoint GET /orders/{id}]_.
	It may be given for both.

*--async*
	Show a running async method under the methods that await it, in place of its
	thread's own frames.

*--merge*
	Add up the processes of each name under one root frame, which has no pid.

*-o*, *--output* _FILE_
	Write here; may be repeated. The name picks the format: _.nettrace_, _.html_ (a
	flame graph), _.pb.gz_ (pprof) or _.folded_.

*--format* nettrace | html | pprof | folded
	The format, where the name gives none, as with *-o -*.

*--inclusive*
	Sort by total time instead of self time.

*--rows* _N_
	How many methods to list.

# TIMES

A time is local unless it names a zone. For a file, its end counts as the present.

_start_
	For *--since*, the process's start. Of several, that of the oldest that still
	runs, or else of the newest. For a file and for *diff*, the first sample.

_90s_, _1h30m_, _1 week_, _10m ago_, _now-1h_
	That long ago.

_03:15_, _3:15:20 am_
	The latest such time; for *--until*, the first one after *--since*.

_yesterday 23:50_, _2026-03-14 03:15_, _2026-03-14T03:15:20Z_, _03:15 +01:00_
	That day, or in that zone.

_@1773458120_, _1773458120000_
	Seconds, milliseconds, microseconds or nanoseconds since 1970.

_Mar 14 03:15:20_, _Sat 2026-03-14 03:15:20 UTC_, _3/14/2026 3:15:20 AM_
	As journalctl, systemd, *date*, web servers and .NET print it.

What could be two times is refused with the reason: _01/02/2026_, _1M_, a zone such
as _IST_, _09:00-09:30_ (a range or a zone), or the hour that repeats when summer
time ends. A date without a year that is up to a day ahead is refused too.

# OUTPUT

Results go to standard output, and messages to standard error. If the daemon says
that something is missing from a trace, the flame graph shows that at its top,
and pprof as a comment. Control characters in names are written as \\u001b on the
terminal and in .folded, where a semicolon becomes a full-width one.

The flame graph, pprof and the table of *report* say which host, pod, runtime and
build they are from. A .nettrace is always the whole trace: *--thread*, *--endpoint*,
*--by*, *--async*, *--merge*, *--names*, *--symbols* and *--frames app* apply when *report* reads it.

A file appears only once it is whole. If the daemon stops or dies during *record*
or *dump*, what had arrived is saved as _NAME.partial.EXTENSION_, numbered if that
is taken, and the status is 1. A signal ends a command even if its pipe is not
being read; *record* first gives the reader 2 s to take more.

# EXAMPLES

What went wrong, what is hot now, what is it waiting for, and what just happened:

```
nettracectl why
nettracectl top -n Shop
nettracectl stacks -n Shop
nettracectl dump -n Shop --since 10m -o shop.html
```

# EXIT STATUS

0 on success, 1 on failure and 2 for a wrong command line. *why --check* gives 3
if there are findings. If a command that
*record* started exits first, its status is passed on.

# SEE ALSO

*nettraced*(8), *nettraced.conf*(5)
