// Workloads that keep their own accounts, for a trace to be compared with.

using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;

static class SelfTimed
{
    const MethodImplOptions Kept = MethodImplOptions.NoInlining;

    static readonly Random random = new();
    static Dictionary<string, long> phases;
    static Func<long> clock;
    static long last, total, sink;

    public static bool Has(string workload) => workload is "cpu-phases" or "wall-phases" or "lines";

    public static Dictionary<string, long> Run(string workload, long nanoseconds)
    {
        phases = new();
        clock = workload == "wall-phases" ? Helper.WallNanoseconds : Helper.ThreadCpuNanoseconds;
        for (last = clock(), total = 0; total < nanoseconds;)
        {
            // Cycles of one length could fall into step with the timer.
            int unit = random.Next(500_000, 1_500_000);
            if (workload == "lines")
            {
                TwoLoops(unit);
                continue;
            }
            ManagedWork(3 * unit);
            NativeWork(2 * unit);
            if (workload == "wall-phases")
                Sleep(5 * unit);
            else
                LibraryWork(unit / 500);
        }
        return phases;
    }

    [MethodImpl(Kept)]
    static void Charge(string phase)
    {
        long now = clock();
        phases.TryGetValue(phase, out long before);
        phases[phase] = before + now - last;
        total += now - last;
        last = now;
    }

    [MethodImpl(Kept)]
    static void ManagedWork(int rounds)
    {
        sink += Count(rounds);
        Charge(nameof(ManagedWork));
    }

    [MethodImpl(Kept)]
    static long Count(int rounds)
    {
        long value = sink;
        for (int i = 0; i < rounds; i++) value = value * 31 + i; // the hot loop
        return value;
    }

    [MethodImpl(Kept)]
    static void NativeWork(long nanoseconds)
    {
        Helper.Spin(nanoseconds);
        Charge(nameof(NativeWork));
    }

    // Most of this is in mscorlib, which both packages of Mono have compiled ahead of time.
    [MethodImpl(Kept)]
    static void LibraryWork(int rounds)
    {
        for (int i = 0; i < rounds; i++)
            sink += string.Format("{0:x} {1}", i, sink).ToUpperInvariant().Length;
        Charge(nameof(LibraryWork));
    }

    [MethodImpl(Kept)]
    static void Sleep(long nanoseconds)
    {
        Helper.Sleep(nanoseconds);
        Charge(nameof(Sleep));
    }

    // Each phase is named by the comment on its line.
    [MethodImpl(Kept)]
    static void TwoLoops(int rounds)
    {
        long value = sink;
        for (int i = 0; i < rounds; i++) value = value * 31 + i; // first loop
        Charge("first loop");
        for (int i = 0; i < rounds; i++) value = value * value / 7 + i; // second loop
        Charge("second loop");
        sink = value + Count(rounds); // the call
        Charge("the call");
    }
}
