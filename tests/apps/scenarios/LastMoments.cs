// Programs that end soon after they first run a method.

using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using static System.Runtime.CompilerServices.MethodImplOptions;

/// <summary>Waits for a line, then spends 50 ms of CPU time in LastWords.Farewell, and is killed.</summary>
static class LastWords
{
    const int KillSignal = 9;
    static long sink;

    [DllImport("libc")]
    static extern int raise(int signal);

    static void Run(string[] args)
    {
        Stage.Ready();
        Stage.Listen();
        Farewell();
        raise(KillSignal);
    }

    [MethodImpl(NoInlining)]
    static void Farewell()
    {
        long end = Helper.ThreadCpuNanoseconds() + 50_000_000;
        while (Helper.ThreadCpuNanoseconds() < end)
            for (int i = 0; i < 50_000; i++)
                sink = sink * 31 + i;
    }
}

/// <summary>Starts, spends 45 ms of CPU time in each of six methods, and exits.</summary>
static class ShortLife
{
    static void Run(string[] args)
    {
        Stage.Ready();
        Phase<byte>.Work();
        Phase<short>.Work();
        Phase<int>.Work();
        Phase<long>.Work();
        Phase<float>.Work();
        Phase<double>.Work();
    }

    /// <summary>Each value type gets code of its own.</summary>
    static class Phase<T>
    {
        static long sink;

        [MethodImpl(NoInlining)]
        public static void Work()
        {
            long end = Helper.ThreadCpuNanoseconds() + 45_000_000;
            while (Helper.ThreadCpuNanoseconds() < end)
                for (int i = 0; i < 50_000; i++)
                    sink = sink * 31 + i;
        }
    }
}
