// The work of a browser app. The page calls it in short turns, as a browser calls event handlers.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices.JavaScript;
using System.Runtime.Versioning;
using System.Threading.Tasks;

namespace Game;

[SupportedOSPlatform("browser")]
public static partial class Work
{
    static uint state = 1;

    static void Main() { }

    [JSExport]
    static void Run(string method, int rounds)
    {
        switch (method)
        {
            case "Hot": Hot(rounds); break;
            case "Warm": Warm(rounds); break;
            case "Late": Late(rounds); break;
            case "Deep": Deep(150, rounds); break;
            case "Scores": Scores(rounds).Wait(); break;
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Hot(int rounds)
    {
        for (int i = 0; i < rounds; i++)
            state = state * 1664525 + 1013904223;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Warm(int rounds)
    {
        for (int i = 0; i < rounds; i++)
            state = state * 22695477 + 1;
    }

    // A test first calls this one when the recording is under way.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Late(int rounds)
    {
        for (int i = 0; i < rounds; i++)
            state = state * 214013 + 2531011;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Deep(int depth, int rounds)
    {
        if (depth > 0)
            Deep(depth - 1, rounds);
        else
            Late(rounds);
        state++;
    }

    // Ordinary code: an async method, lambdas, generics, the framework and allocation.
    static async Task Scores(int rounds)
    {
        await Task.CompletedTask;
        var scores = new Dictionary<string, int>();
        for (int i = 0; i < rounds; i++)
            scores[$"player {i % 500}"] = i;
        state += (uint)scores.OrderBy(score => score.Key, StringComparer.Ordinal).Sum(score => score.Value & 1);
    }
}
