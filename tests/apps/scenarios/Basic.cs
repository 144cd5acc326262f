// Targets for tests that need a process more than a workload.

using System.Runtime.CompilerServices;
using System.Threading;

/// <summary>Sleeps in Idle.Wait and uses no CPU.</summary>
static class Idle
{
    static void Run(string[] args)
    {
        Stage.Ready();
        Wait();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Wait() => Thread.Sleep(Timeout.Infinite);
}

/// <summary>Spins in Busy.Run, Outer, Inner on the main thread, beside args[0] parked threads.</summary>
static class Busy
{
    static long sink;

    static void Run(string[] args)
    {
        for (int i = args.Length > 0 ? int.Parse(args[0]) : 0; i > 0; i--)
            Stage.Start(Park);
        Outer();
        Stage.Ready();
        while (true)
            Outer();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Park() => Thread.Sleep(Timeout.Infinite);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Outer() => sink += Inner(100_000);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Inner(int rounds)
    {
        long value = 1;
        for (int i = 0; i < rounds; i++)
            value = value * 31 + i;
        return value;
    }
}
