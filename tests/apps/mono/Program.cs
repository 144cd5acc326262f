// The program that the tests of Mono run. It needs only mscorlib.
//
// It hears "WORKLOAD SECONDS", runs that on a new thread, and answers with a line of JSON: the thread's
// id, and the milliseconds that each phase took, and all together.
// It ends when its stdin closes.

using System;
using System.Collections.Generic;
using System.Globalization;
using System.Runtime.InteropServices;
using System.Threading;

static class Program
{
    static void Main()
    {
        CultureInfo.DefaultThreadCurrentCulture = CultureInfo.InvariantCulture;
        Console.WriteLine("ready");
        while (Console.ReadLine() is string line)
        {
            string[] words = line.Split();
            string answer = null;
            var thread = new Thread(() => answer = Perform(words[0], (long)(double.Parse(words[1]) * 1e9)));
            thread.Name = $"the worker that runs {words[0]}";
            thread.Start();
            thread.Join();
            Console.WriteLine(answer);
        }
        Environment.Exit(0);
    }

    static string Perform(string workload, long nanoseconds)
    {
        var phases = new List<string>();
        double total = 0;
        if (SelfTimed.Has(workload))
            foreach (KeyValuePair<string, long> phase in SelfTimed.Run(workload, nanoseconds))
            {
                phases.Add($"\"{phase.Key}\": {phase.Value / 1e6}");
                total += phase.Value / 1e6;
            }
        else
            Chains.Run(workload, nanoseconds);
        return $"{{\"threads\": [{Helper.ThreadId()}], \"totals\": [{total}], " +
            $"\"phases\": {{{string.Join(", ", phases)}}}}}";
    }
}

/// <summary>The functions of native/helper.c.</summary>
static class Helper
{
    [DllImport("helper", EntryPoint = "helper_spin")]
    public static extern void Spin(long nanoseconds);

    [DllImport("helper", EntryPoint = "helper_count")]
    public static extern ulong Count(long rounds);

    [DllImport("helper", EntryPoint = "helper_sleep")]
    public static extern bool Sleep(long nanoseconds);

    [DllImport("helper", EntryPoint = "helper_thread_cpu_time")]
    public static extern long ThreadCpuNanoseconds();

    [DllImport("helper", EntryPoint = "helper_thread_id")]
    public static extern int ThreadId();

    /// <summary>CLOCK_MONOTONIC. Stopwatch is not in mscorlib.</summary>
    public static long WallNanoseconds()
    {
        var time = new long[2];
        GetTime(1, time);
        return time[0] * 1_000_000_000 + time[1];
    }

    [DllImport("libc", EntryPoint = "clock_gettime")]
    static extern int GetTime(int clock, long[] time);
}
