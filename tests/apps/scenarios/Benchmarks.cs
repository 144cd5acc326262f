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
