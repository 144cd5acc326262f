using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading.Tasks;

/// <summary>
/// For tests/bench: a request that keeps one core for ever, and reads the clock over and over. A jump is time
/// that something else took, and adds to that core's total "stolen".
/// </summary>
static class Spinning
{
    const long Jump = 2000;

    [DllImport("libc")]
    static extern int sched_setaffinity(int thread, nint size, in long cores);

    public static async Task Request(int core)
    {
        await Task.Yield();
        sched_setaffinity(0, sizeof(long), 1L << core);
        Totals.Add("hanging", Stopwatch.GetTimestamp());
        Spin(Totals.Of($"stolen{core}"));
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static void Spin(long[] total)
    {
        for (long before = Stopwatch.GetTimestamp(), now; ; before = now)
            if ((now = Stopwatch.GetTimestamp()) - before > Jump)
                System.Threading.Volatile.Write(ref total[1], total[1] + now - before);
    }
}
