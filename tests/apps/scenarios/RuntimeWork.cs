// Makes the runtime do one kind of its own work.

using System;
using System.Collections.Generic;
using System.Reflection.Emit;
using System.Runtime;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

/// <summary>
/// Hears "KIND MILLISECONDS", and repeats that kind on a new thread for so much of the process's CPU time. Answers
/// with the thread's id, and the milliseconds that the runtime says it spent in GC pauses and, on that thread, in
/// the JIT compiler.
/// </summary>
static class RuntimeWork
{
    sealed class Node { public Node Next; }
    sealed class Left<T> { }
    sealed class Right<T> { }

    static readonly Node[] kept = new Node[200_000];
    static readonly Queue<Type> types = new(new[] { typeof(int) });
    static object sink;
    static long count;
    static volatile bool collecting;

    static readonly Dictionary<string, Action> kinds = new()
    {
        ["compute"] = Compute, ["collect"] = Collect, ["survive"] = Survive, ["objects"] = Objects,
        ["arrays"] = Arrays, ["compile"] = Compile, ["types"] = Types, ["throw"] = Catch,
        ["paused"] = Paused,
    };

    /// <summary>The process's CPU time in microseconds.</summary>
    [DllImport("libc")]
    static extern long clock();

    static void Run(string[] args)
    {
        Stage.Ready();
        while (true)
        {
            string[] words = Stage.Listen().Split(' ');
            collecting = words[0] == "paused";
            Thread collector = Stage.Start(() => { while (collecting) { GC.Collect(); Thread.Sleep(2); } });
            string answer = null;
            Stage.Start(() => answer = Repeat(kinds[words[0]], int.Parse(words[1]))).Join();
            collecting = false;
            collector.Join();
            Stage.Say(answer);
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static string Repeat(Action work, int milliseconds)
    {
        TimeSpan paused = GC.GetTotalPauseDuration();
        for (long end = clock() + 1000 * milliseconds; clock() < end;)
            for (int i = 0; i < 10; i++)
                work();
        paused = GC.GetTotalPauseDuration() - paused;
        return $"{Helper.ThreadId()} {paused.TotalMilliseconds} {JitInfo.GetCompilationTime(true).TotalMilliseconds}";
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static void Compute()
    {
        for (int i = 0; i < 100_000; i++)
            count = count * 31 + i;
    }

    /// <summary>Stays in managed code until another thread has collected.</summary>
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Paused()
    {
        for (int before = GC.CollectionCount(2); GC.CollectionCount(2) == before;)
            Compute();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Collect()
    {
        for (int i = 0; i < kept.Length && kept[i] == null; i++)
            kept[i] = new Node();
        GC.Collect();
    }

    /// <summary>Its objects live long enough to be copied, so allocating leads to costly collections.</summary>
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Survive()
    {
        for (int i = 0; i < 1000; i++)
            kept[(ulong)count++ * 7919 % (ulong)kept.Length] = new Node { Next = new Node() };
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static void Objects()
    {
        for (int i = 0; i < 1000; i++)
            sink = new Node();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Arrays()
    {
        for (int i = 0; i < 100; i++)
            sink = new byte[20_000];
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Compile()
    {
        var method = new DynamicMethod("Sum", typeof(int), new[] { typeof(int) });
        ILGenerator code = method.GetILGenerator();
        code.Emit(OpCodes.Ldarg_0);
        for (int i = 0; i < 200; i++)
        {
            code.Emit(OpCodes.Ldarg_0);
            code.Emit(i % 2 == 0 ? OpCodes.Mul : OpCodes.Xor);
        }
        code.Emit(OpCodes.Ret);
        count += method.CreateDelegate<Func<int, int>>()(3);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Types()
    {
        Type type = types.Dequeue();
        types.Enqueue(typeof(Left<>).MakeGenericType(type));
        types.Enqueue(typeof(Right<>).MakeGenericType(type));
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Catch()
    {
        try { Throw(); }
        catch (FormatException) { count++; }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Throw() => throw new FormatException();
}
