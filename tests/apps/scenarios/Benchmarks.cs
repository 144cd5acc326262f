// The targets of tests/bench. The first two answer every line with their running totals.

using System;
using System.Diagnostics;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Threading;

/// <summary>
/// A thread on every core reads the clock over and over, beside args[0] parked ones. A jump is time that
/// something else took. Answers with the nanoseconds stolen and the nanoseconds watched.
/// </summary>
static class Spinners
{
    const long Jump = 2000;
    // Apart by more than a cache line, and its prefetched neighbour.
    const int Stride = 32;

    static readonly int Cores = Environment.ProcessorCount;
    static readonly long[] Stolen = new long[(Cores + 1) * Stride];

    static void Run(string[] args)
    {
        for (int i = int.Parse(args[0]); i > 0; i--)
            Stage.Start(() => Thread.Sleep(Timeout.Infinite));
        foreach (int core in Enumerable.Range(0, Cores))
            Stage.Start(() => CallDepth.Descend(() => Spin(core)));
        Stage.Ready();
        while (Stage.Listen() != null)
            Stage.Say($"{Stolen.Sum()} {Stopwatch.GetTimestamp() * Cores}");
    }

    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    static void Spin(int core)
    {
        Helper.Pin(core);
        ref long stolen = ref Stolen[(core + 1) * Stride];
        for (long before = Stopwatch.GetTimestamp(), now; ; before = now)
            if ((now = Stopwatch.GetTimestamp()) - before > Jump)
                Volatile.Write(ref stolen, stolen + now - before);
    }
}

/// <summary>
/// Like Spinners, but between two readings each thread allocates or throws, as args[0] says. With "locks", 50 more
/// threads queue for one lock. A jump that holds a collection is left out. Also answers with the count of events.
/// </summary>
static class Storm
{
    // Longer than a throw, and shorter than an interrupt or a breakpoint's trap in a virtual machine.
    const long Jump = 7000;
    const int Stride = 32;

    static readonly int Cores = Environment.ProcessorCount;
    static readonly long[] Stolen = new long[(Cores + 1) * Stride], Events = new long[(Cores + 1) * Stride];

    static void Run(string[] args)
    {
        for (int i = 0; args[0] == "locks" && i < 50; i++)
            Stage.Start(() => CallDepth.Descend(Queue));
        foreach (int core in Enumerable.Range(0, Cores))
            Stage.Start(() => CallDepth.Descend(() => Spin(core, args[0] == "allocations", args[0] == "throws")));
        Stage.Ready();
        while (Stage.Listen() != null)
            Stage.Say($"{Stolen.Sum()} {Stopwatch.GetTimestamp() * Cores} {Events.Sum()}");
    }

    static void Queue()
    {
        while (true)
        {
            lock (Events)
            {
                Events[0]++;
                Thread.Sleep(1);
            }
            Thread.Sleep(1);
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static object Allocate() => new byte[100];

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Throw()
    {
        try
        {
            throw new FormatException("");
        }
        catch (FormatException) { }
    }

    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    static void Spin(int core, bool allocates, bool throws)
    {
        Helper.Pin(core);
        int slot = (core + 1) * Stride, collections = 0;
        for (long before = Stopwatch.GetTimestamp(), now; ; before = now)
        {
            if (allocates)
                Allocate();
            if (throws)
                Throw();
            Events[slot] += allocates || throws ? 1 : 0;
            if ((now = Stopwatch.GetTimestamp()) - before > Jump && collections == (collections = GC.CollectionCount(0)))
                Volatile.Write(ref Stolen[slot], Stolen[slot] + now - before);
        }
    }
}

/// <summary>
/// Two threads on one core hand over to each other, paced to args[0] blocks a second, or flat out for 0.
/// The work between blocks is then fixed. Answers with the blocks and the nanoseconds so far.
/// </summary>
static class PingPong
{
    static long blocks, work;

    static void Run(string[] args)
    {
        int ping = Helper.NewBell(), pong = Helper.NewBell();
        Stage.Start(() => CallDepth.Descend(() => Play(ping, pong)));
        Stage.Start(() => CallDepth.Descend(() => Play(pong, ping)));
        Helper.Ring(ping, 1);
        for (int round = 0, rate = int.Parse(args[0]); rate > 0 && round < 4; round++)
        {
            long blocksBefore = blocks, before = Stopwatch.GetTimestamp();
            Thread.Sleep(200);
            long period = (Stopwatch.GetTimestamp() - before) / Math.Max(blocks - blocksBefore, 1);
            work = Math.Max(work + 1_000_000_000 / rate - period, 0);
        }
        Stage.Ready();
        while (Stage.Listen() != null)
            Stage.Say($"{blocks} {Stopwatch.GetTimestamp()}");
    }

    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    static void Play(int mine, int theirs)
    {
        Helper.Pin(0);
        while (true)
        {
            Helper.WaitForRing(mine);
            blocks++;
            for (long end = Stopwatch.GetTimestamp() + work; Stopwatch.GetTimestamp() < end;) { }
            Helper.Ring(theirs, 1);
        }
    }
}

/// <summary>Puts work under a stack like a real program's: about 40 frames and 6 KB.</summary>
static class CallDepth
{
    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    public static int Descend(Action work, int frames = 35)
    {
        Span<byte> locals = stackalloc byte[96];
        locals[frames] = 1;
        if (frames == 0)
            work();
        return frames == 0 ? 0 : Descend(work, frames - 1) + locals[frames];
    }
}

/// <summary>Compiles args[0] methods, then is busy.</summary>
static class CompiledMethods
{
    const int MethodsPerType = 500;

    static void Run(string[] args)
    {
        ModuleBuilder module = AssemblyBuilder.DefineDynamicAssembly(new("Generated"), AssemblyBuilderAccess.Run)
            .DefineDynamicModule("Generated");
        for (int first = 0; first < int.Parse(args[0]); first += MethodsPerType)
        {
            TypeBuilder type = module.DefineType($"Type{first}");
            for (int i = 0; i < MethodsPerType; i++)
                type.DefineMethod($"Method{i}", MethodAttributes.Public | MethodAttributes.Static)
                    .GetILGenerator().Emit(OpCodes.Ret);
            foreach (MethodInfo method in type.CreateType().GetMethods(BindingFlags.Public | BindingFlags.Static))
                RuntimeHelpers.PrepareMethod(method.MethodHandle);
        }
        Stage.Ready();
        while (true)
            Helper.Spin(1_000_000);
    }
}
