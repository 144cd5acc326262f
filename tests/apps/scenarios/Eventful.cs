// Targets that raise the runtime's events and an EventSource's.

using System;
using System.Diagnostics;
using System.Diagnostics.Tracing;
using System.Runtime.CompilerServices;

[EventSource(Name = "Eventful")]
sealed class EventfulSource : EventSource
{
    public static readonly EventfulSource Log = new();

    [Event(1)]
    public void Mark(string text) => WriteEvent(1, text);

    [Event(2)]
    public void Filler(string text) => WriteEvent(2, text);
}

/// <summary>Does what it is told, and answers when that is done.</summary>
static class Eventful
{
    const int Collections = 20, Exceptions = 300;
    static object kept;
    static long sink;

    static void Run(string[] args)
    {
        EventfulSource.Log.Mark("start");
        Stage.Ready();
        while (true)
        {
            string[] words = Stage.Listen().Split(' ');
            Stage.Say(words[0] switch
            {
                "stretch" => MarkedStretch(),
                "flood" => Flood(int.Parse(words[1])),
                "mix" => Mix(int.Parse(words[1])),
                _ => throw new ArgumentException(words[0]),
            });
        }
    }

    static string MarkedStretch()
    {
        EventSource.SetCurrentThreadActivityId(Guid.Parse("11111111-2222-3333-4444-555555555555"));
        EventfulSource.Log.Mark("begin");
        for (int i = 0; i < Collections; i++)
            GC.Collect(i % 3);
        for (int i = 0; i < Exceptions; i++)
        {
            try
            {
                Throw(i);
            }
            catch (InvalidOperationException)
            {
            }
        }
        EventfulSource.Log.Mark("end");
        return $"{Collections} {Exceptions}";
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Throw(int number) => throw new InvalidOperationException($"number {number}");

    /// <summary>Raises events of 10 kB each.</summary>
    static int Flood(int count)
    {
        string text = new('x', 5000);
        for (int i = 0; i < count; i++)
            EventfulSource.Log.Filler(text);
        return count;
    }

    /// <summary>Answers with the percentage of the time that Compute took.</summary>
    static double Mix(int milliseconds)
    {
        var total = Stopwatch.StartNew();
        var computing = new Stopwatch();
        while (total.ElapsedMilliseconds < milliseconds)
        {
            Announce();
            computing.Start();
            Compute();
            computing.Stop();
        }
        return 100 * computing.Elapsed / total.Elapsed;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Announce()
    {
        kept = new byte[60_000];
        kept = new byte[60_000];
        EventfulSource.Log.Mark("tick");
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static void Compute()
    {
        long value = sink;
        for (int i = 0; i < 1_000_000; i++)
            value = value * 31 + i;
        sink = value;
    }
}
