using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

/// <summary>
/// Waits, beside a thread that stays in Spiky.Park. "early MS" and "late MS" spin in the method of
/// that name and answer with the milliseconds that it took; "hide" makes the process non-dumpable.
/// </summary>
static class Spiky
{
    const int SetDumpable = 4;
    static long sink;

    static void Run(string[] args)
    {
        Stage.Start(Park);
        Stage.Ready();
        while (true)
        {
            string[] words = Stage.Listen().Split();
            if (words[0] == "early")
                Stage.Say(Early(int.Parse(words[1])));
            else if (words[0] == "late")
                Stage.Say(Late(int.Parse(words[1])));
            else if (words[0] == "hide")
                Stage.Say(prctl(SetDumpable, 0));
            else
                return;
        }
    }

    [DllImport("libc")]
    static extern int prctl(int option, nint value);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Park() => Thread.Sleep(Timeout.Infinite);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Early(int milliseconds)
    {
        var clock = Stopwatch.StartNew();
        while (clock.ElapsedMilliseconds < milliseconds)
            for (int i = 0; i < 100_000; i++)
                sink = sink * 31 + i;
        return clock.ElapsedMilliseconds;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Late(int milliseconds)
    {
        var clock = Stopwatch.StartNew();
        while (clock.ElapsedMilliseconds < milliseconds)
            for (int i = 0; i < 100_000; i++)
                sink = sink * 37 + i;
        return clock.ElapsedMilliseconds;
    }
}
