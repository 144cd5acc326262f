// Workloads whose call chains are known, each of them hard to unwind in its own way.

using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

/// <summary>Hears "NAME MILLISECONDS", gives that chain so much CPU time on a new thread, and says its id.</summary>
static unsafe class Chains
{
    const MethodImplOptions Kept = MethodImplOptions.NoInlining;
    const MethodImplOptions Optimized = Kept | MethodImplOptions.AggressiveOptimization;

    static long sink;
    static readonly object[] cells = new object[64];
    static readonly IShape[] shapes = { new Square(), new Circle(), new Line() };
    static volatile bool collecting;

    static readonly Dictionary<string, Action> chains = new()
    {
        ["small"] = Small,
        ["sort"] = Sort,
        ["recursion"] = Recursion,
        ["too-deep"] = TooDeep,
        ["throw"] = Catch,
        ["null"] = CatchNull,
        ["finally"] = Protected,
        ["stackalloc"] = LargeFrame,
        ["huge-frame"] = HugeFrame,
        ["loop"] = LongLoop,
        ["stubs"] = Dispatch,
        ["signal"] = Signal,
        ["clock"] = Clock,
        ["hijack"] = Small,
    };

    static void Run(string[] args)
    {
        Stage.Ready();
        while (Stage.Listen().Split() is [string name, string milliseconds])
        {
            int id = 0;
            collecting = name == "hijack";
            Thread collector = Stage.Start(Collect);
            Stage.Start(() => id = Repeat(chains[name], long.Parse(milliseconds) * 1_000_000)).Join();
            collecting = false;
            collector.Join();
            Stage.Say(id);
        }
    }

    static void Collect()
    {
        for (; collecting; Helper.Sleep(300_000))
            GC.Collect(0);
    }

    [MethodImpl(Optimized)]
    static int Repeat(Action chain, long nanoseconds)
    {
        while (Helper.ThreadCpuNanoseconds() < nanoseconds)
            chain();
        return Helper.ThreadId();
    }

    [MethodImpl(Optimized)]
    static long Work(int rounds)
    {
        long value = sink;
        for (int i = 0; i < rounds; i++)
            value = value * 31 + i;
        return value;
    }

    // So small that they get no frame pointer, and are mostly prolog and epilog.
    [MethodImpl(Optimized)]
    static void Small()
    {
        for (int i = 0; i < 50_000; i++)
            sink += First(i);
    }

    [MethodImpl(Optimized)]
    static long First(long value) => Second(value) + 1;

    [MethodImpl(Optimized)]
    static long Second(long value) => Third(value) + value;

    [MethodImpl(Optimized)]
    static long Third(long value) => value * value / 7;

    [DllImport("helper", EntryPoint = "helper_sort")]
    static extern void NativeSort(int* values, nuint count, delegate* unmanaged<int*, int*, int> compare);

    [MethodImpl(Kept)]
    static void Sort()
    {
        const int count = 1000;
        int* values = stackalloc int[count];
        for (int i = 0; i < count; i++)
            values[i] = i * 7919 % count;
        NativeSort(values, count, &Compare);
    }

    [UnmanagedCallersOnly]
    static int Compare(int* left, int* right) => *left - *right;

    [MethodImpl(Kept)]
    static void Recursion() => sink += Descend(500);

    [MethodImpl(Kept)]
    static void TooDeep() => sink += Descend(3000);

    [MethodImpl(Optimized)]
    static long Descend(int depth) => (depth > 1 ? Descend(depth - 1) : Work(500_000)) ^ depth;

    [MethodImpl(Kept)]
    static void Catch()
    {
        try
        {
            Unwound();
        }
        catch (InvalidOperationException) when (Work(5000) != 1)
        {
            sink += Work(5000);
        }
    }

    [MethodImpl(Kept)]
    static void Unwound()
    {
        try
        {
            Throw();
        }
        finally
        {
            sink += Work(5000);
        }
    }

    [MethodImpl(Kept)]
    static void Throw()
    {
        if (cells.Length > 0)
            throw new InvalidOperationException("thrown to be caught");
    }

    [MethodImpl(Kept)]
    static void CatchNull()
    {
        try
        {
            sink += Length(null);
        }
        catch (NullReferenceException)
        {
            sink++;
        }
    }

    [MethodImpl(Optimized)]
    static int Length(string text) => text.Length;

    // Unoptimized code calls its finally handler, where optimized code would copy it.
    [MethodImpl(Kept | MethodImplOptions.NoOptimization)]
    static void Protected()
    {
        try
        {
            sink++;
        }
        finally
        {
            sink += Work(100_000);
        }
    }

    [MethodImpl(Kept)]
    static void LargeFrame() => sink += Allocate(64 << 10);

    // More than is copied of a stack.
    [MethodImpl(Kept)]
    static void HugeFrame() => sink += Allocate(400 << 10);

    [MethodImpl(Optimized)]
    static long Allocate(int size)
    {
        Span<byte> bytes = stackalloc byte[size];
        bytes[size / 2] = (byte)Work(100_000);
        return bytes[(int)(sink & 1023)];
    }

    // Entered so seldom that it runs as an on-stack replacement.
    [MethodImpl(Kept)]
    static void LongLoop()
    {
        for (int i = 0; i < 10_000_000; i++)
            sink += Third(i);
    }

    interface IShape
    {
        int Corners();
    }

    sealed class Square : IShape
    {
        [MethodImpl(Optimized)]
        public int Corners() => 4;
    }

    sealed class Circle : IShape
    {
        [MethodImpl(Optimized)]
        public int Corners() => 0;
    }

    sealed class Line : IShape
    {
        [MethodImpl(Optimized)]
        public int Corners() => 2;
    }

    sealed class Box
    {
        public object Content;
    }

    [MethodImpl(Optimized)]
    static void Dispatch()
    {
        var box = new Box();
        cells[0] = box;
        for (int i = 0; i < 50_000; i++)
        {
            IShape shape = shapes[i % shapes.Length];
            sink += shape.Corners();
            box.Content = shape;
        }
    }

    [DllImport("helper", EntryPoint = "helper_spin_in_signal_handler")]
    static extern int SpinInSignalHandler();

    [MethodImpl(Kept)]
    static void Signal() => sink += SpinInSignalHandler();

    [MethodImpl(Optimized)]
    static void Clock()
    {
        for (int i = 0; i < 5000; i++)
            sink += Stopwatch.GetTimestamp();
    }
}
