// Programs with a known cause of slowness. Each answers a line with the runtime's own counters.

using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

static class Counters
{
    static long throws;

    /// <summary>Says "ready", then answers with pause nanoseconds, bytes, throws and collections.</summary>
    public static void Serve()
    {
        AppDomain.CurrentDomain.FirstChanceException += (_, _) => Interlocked.Increment(ref throws);
        Stage.Ready();
        while (Stage.Listen() is string line)
        {
            if (line == "go")
                Going.Set();
            if (line == "stop")
            {
                Going.Reset();
                Thread.Sleep(200);
            }
            Stage.Say($"{GC.GetTotalPauseDuration().Ticks * 100} {GC.GetTotalAllocatedBytes(true)} " +
                      $"{Interlocked.Read(ref throws)} {GC.CollectionCount(0)} {GC.CollectionCount(2)}");
        }
    }

    static readonly ManualResetEventSlim Going = new();

    /// <summary>Between "go" and "stop", a new thread does a round so many times a second, or flat out for 0.</summary>
    public static void Repeat(double perSecond, Action round) => Stage.Start(() =>
    {
        while (true)
        {
            Going.Wait();
            var watch = Stopwatch.StartNew();
            for (long done = 0; Going.IsSet; done++)
            {
                round();
                if (perSecond > 0 && done / perSecond > watch.Elapsed.TotalSeconds)
                    Thread.Sleep(TimeSpan.FromSeconds(Math.Max(done / perSecond - watch.Elapsed.TotalSeconds, 0.001)));
            }
        }
    });
}

/// <summary>args[1] threads allocate args[0] MB a second, 60/30/10, in rounds of args[2] MB. One place makes large arrays.</summary>
static class Allocations
{
    sealed class Row { public long A, B, C, D, E, F; }
    sealed class Cell { public long A, B; }

    static object sink;

    static void Run(string[] args)
    {
        int threads = int.Parse(args[1]), round = int.Parse(args[2]) * 1_000_000;
        for (int i = 0; i < threads; i++)
            Counters.Repeat(double.Parse(args[0]) * 1e6 / threads / round, () =>
            {
                Rows(round / 10 * 6);
                Cells(round / 10 * 3);
                Buffers(round / 10);
            });
        Counters.Serve();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Rows(int bytes)
    {
        for (int i = 0; i < bytes / 64; i++)
            sink = new Row(); // line: Rows
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Cells(int bytes)
    {
        for (int i = 0; i < bytes / 32; i++)
            sink = new Cell();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Buffers(int bytes)
    {
        for (int i = 0; i < bytes / 100_000; i++)
            sink = new byte[100_000 - 24];
    }
}

/// <summary>One thread takes turns between a method that only allocates and one that only computes.</summary>
static class AllocateAndCompute
{
    static object sink;

    static void Run(string[] args)
    {
        Counters.Repeat(0, () =>
        {
            Allocate();
            Compute();
        });
        Counters.Serve();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Allocate()
    {
        for (int i = 0; i < 500; i++)
            sink = new byte[100];
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Compute()
    {
        for (long end = Stopwatch.GetTimestamp() + 200_000; Stopwatch.GetTimestamp() < end;) { }
    }
}

/// <summary>args[0] throws a second, or flat out for 0, 60/30/10. The rarer a type, the dearer its throw.</summary>
static class Throws
{
    static void Run(string[] args)
    {
        Counters.Repeat(double.Parse(args[0]) / 10, () =>
        {
            for (int i = 0; i < 10; i++)
                try
                {
                    if (i < 6)
                        Parse();
                    else
                        CallDepth.Descend(i < 9 ? Validate : Connect, i < 9 ? 3 : 12);
                }
                catch (Exception) { }
        });
        Counters.Serve();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Parse() => throw new FormatException("hunter2"); // line: Parse

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Validate() => throw new InvalidOperationException();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Connect() => throw new TimeoutException();
}

/// <summary>Leaks args[0] MB a second, beside 200 MB of objects that each live for args[1] ms.</summary>
static class Leak
{
    [InlineArray(125)]
    struct Payload { long first; }

    sealed class Leaked { public Leaked Next; public Payload Payload; }
    sealed class Churned { public Payload Payload; }

    static Leaked leaked;

    static void Run(string[] args)
    {
        var alive = new Churned[200 * int.Parse(args[1]) + 1];
        int next = 0, leakPerRound = 10 * int.Parse(args[0]);
        Counters.Repeat(100, () =>
        {
            for (int i = 0; i < 2000; i++)
                alive[next = (next + 1) % alive.Length] = new Churned();
            for (int i = 0; i < leakPerRound; i++)
                leaked = new Leaked { Next = leaked };
        });
        Counters.Serve();
    }
}

/// <summary>Blocks every thread of a pool of four, with 100 more items in its queues.</summary>
static class BlockedPool
{
    static void Run(string[] args)
    {
        ThreadPool.SetMinThreads(4, 1);
        ThreadPool.SetMaxThreads(4, 1);
        using var started = new CountdownEvent(4);
        using var full = new ManualResetEventSlim();
        for (int i = 0; i < 4; i++)
            Task.Run(() =>
            {
                started.Signal();
                full.Wait();
                // A task that a pool thread starts goes to that thread's own queue.
                for (int k = 0; k < 5; k++)
                    Task.Factory.StartNew(() => { });
                Thread.Sleep(Timeout.Infinite);
            });
        started.Wait();
        for (int i = 0; i < 80; i++)
            ThreadPool.QueueUserWorkItem(_ => { });
        full.Set();
        Stage.Ready();
        while (Stage.Listen() != null)
            Stage.Say($"{ThreadPool.ThreadCount} {ThreadPool.PendingWorkItemCount}");
    }
}

/// <summary>Ends in the way that the test's next line names.</summary>
static class Ending
{
    static void Run(string[] args)
    {
        Stage.Ready();
        switch (Stage.Listen())
        {
        case "overflow":
            Recurse(0);
            break;
        case "throw":
            Fail();
            break;
        case "throw on a thread":
            Stage.Start(Fail).Join();
            break;
        case "fail fast":
            Environment.FailFast(null);
            break;
        case "fill memory":
            while (true)
                unsafe
                {
                    new Span<byte>(System.Runtime.InteropServices.NativeMemory.Alloc(1 << 20), 1 << 20).Fill(1);
                    Thread.Sleep(5);
                }
        case string status:
            Environment.Exit(int.Parse(status));
            break;
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Recurse(int depth) => Recurse(depth + 1) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Fail() => throw new InvalidOperationException("hunter2"); // line: Fail
}

/// <summary>
/// For as many seconds as the test says, a thread of the lowest priority sleeps briefly again and again,
/// beside two that spin.
/// Answers with the nanoseconds that it waited for a CPU, by the scheduler's account.
/// </summary>
static class Starved
{
    [System.Runtime.InteropServices.DllImport("libc")]
    static extern int nice(int increment);

    static long RunQueueNs() => long.Parse(System.IO.File.ReadAllText("/proc/thread-self/schedstat").Split(' ')[1]);

    static void Run(string[] args)
    {
        Stage.Ready();
        int seconds = int.Parse(Stage.Listen());
        for (int i = 0; i < 2; i++)
            Stage.Start(() => { while (true) Thread.SpinWait(1000); });
        Gate.Start("starved", () =>
        {
            nice(19);
            for (var watch = Stopwatch.StartNew(); watch.Elapsed.TotalSeconds < seconds; Thread.Sleep(1))
                Thread.SpinWait(2000);
            Stage.Say(RunQueueNs());
        });
        Thread.Sleep(Timeout.Infinite);
    }
}
