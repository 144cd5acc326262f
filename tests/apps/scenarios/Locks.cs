// Programs whose threads wait for locks. args[0] is the kind: "monitor", "Lock" (.NET 9 and later) or "slim".

using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Threading;

/// <summary>A lock of any kind. This assembly is built for .NET 8, so it reaches Lock by reflection.</summary>
sealed class Gate
{
    public readonly Action Enter, Exit;

    public Gate(string kind)
    {
        if (kind == "monitor")
        {
            Enter = typeof(Monitor).GetMethod("Enter", new[] { typeof(object) }).CreateDelegate<Action>(this);
            Exit = () => Monitor.Exit(this);
        }
        else if (kind == "slim")
        {
            var slim = new ReaderWriterLockSlim();
            (Enter, Exit) = (slim.EnterWriteLock, slim.ExitWriteLock);
        }
        else
        {
            object gate = Activator.CreateInstance(Type.GetType("System.Threading.Lock", true));
            Enter = gate.GetType().GetMethod("Enter").CreateDelegate<Action>(gate);
            Exit = gate.GetType().GetMethod("Exit").CreateDelegate<Action>(gate);
        }
    }

    public static void Start(string name, Action work) => new Thread(work.Invoke) { IsBackground = true, Name = name }.Start();
}

/// <summary>
/// A holder keeps a lock for args[1] ms at a time, asleep or (with args[2] "spin") busy, while three threads wait.
/// A decoy does the same with a lock that nobody wants, and another thread is in Monitor.Wait.
/// Answers with the nanoseconds waited so far.
/// </summary>
static class Contention
{
    static long waited;
    static int holdMs;
    static bool spins;
    static object sink;

    static void Run(string[] args)
    {
        Gate wanted = new(args[0]), unwanted = new(args[0]);
        (holdMs, spins) = (int.Parse(args[1]), args.Length > 2);
        Stage.Ready();
        Stage.Listen();
        Gate.Start("holder", () => { while (true) Reload(wanted); });
        Gate.Start("decoy", () => { while (true) Decoy(unwanted); });
        Gate.Start("condition", AwaitPulse);
        for (int i = 0; i < 3; i++)
            Gate.Start("waiter", () => { while (true) Read(wanted); });
        // Collections move the locks, and other objects then take their place.
        Stage.Start(() =>
        {
            for (; ; Thread.Sleep(700))
            {
                GC.Collect(2, GCCollectionMode.Forced, true, true);
                for (int i = 0; i < 5000; i++)
                    sink = new byte[200];
            }
        });
        while (Stage.Listen() != null)
            Stage.Say(Interlocked.Read(ref waited));
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Reload(Gate gate)
    {
        gate.Enter();
        Work(); // line: Reload
        gate.Exit();
        Thread.Sleep(holdMs / 5 + 2);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Decoy(Gate gate)
    {
        gate.Enter();
        Thread.Sleep(holdMs);
        gate.Exit();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Work()
    {
        for (var watch = Stopwatch.StartNew(); spins && watch.ElapsedMilliseconds < holdMs;) { }
        Thread.Sleep(spins ? 0 : holdMs);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Read(Gate gate)
    {
        long before = Stopwatch.GetTimestamp();
        gate.Enter();
        Interlocked.Add(ref waited, Stopwatch.GetTimestamp() - before);
        gate.Exit();
        Thread.Sleep(3);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void AwaitPulse()
    {
        object condition = new();
        lock (condition)
            Monitor.Wait(condition);
    }
}

/// <summary>Three threads each hold a lock and want the next one's. A fourth only waits behind them.</summary>
static class Deadlock
{
    static readonly Barrier AllHold = new(4);

    static void Run(string[] args)
    {
        Gate[] gates = { new(args[0]), new(args[0]), new(args[0]) };
        Gate.Start("first", () => First(gates[0], gates[1]));
        Gate.Start("second", () => Second(gates[1], gates[2]));
        Gate.Start("third", () => Third(gates[2], gates[0]));
        AllHold.SignalAndWait();
        Gate.Start("bystander", gates[0].Enter);
        Thread.Sleep(300);
        Stage.Ready();
        Thread.Sleep(Timeout.Infinite);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void First(Gate mine, Gate theirs)
    {
        mine.Enter();
        AllHold.SignalAndWait();
        theirs.Enter(); // line: First
        mine.Exit();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Second(Gate mine, Gate theirs)
    {
        mine.Enter();
        AllHold.SignalAndWait();
        theirs.Enter(); // line: Second
        mine.Exit();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Third(Gate mine, Gate theirs)
    {
        mine.Enter();
        AllHold.SignalAndWait();
        theirs.Enter(); // line: Third
        mine.Exit();
    }
}
