// Workloads whose call chains are known, each of them hard to unwind in its own way.

using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

/// <summary>Hears "NAME MILLISECONDS", gives that chain so much CPU time on a new thread, and says its id.</summary>
static unsafe partial class Chains
{
    const MethodImplOptions Optimized = Kept | MethodImplOptions.AggressiveOptimization;

    static readonly IShape[] shapes = { new Square(), new Circle(), new Line() };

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

    [MethodImpl(Optimized)]
    static int Repeat(Action chain, long nanoseconds)
    {
        while (Helper.ThreadCpuNanoseconds() < nanoseconds)
            chain();
        return Helper.ThreadId();
    }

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
    static void TooDeep() => sink += Descend(3000);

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

    [MethodImpl(Optimized)]
    static void Clock()
    {
        for (int i = 0; i < 5000; i++)
            sink += Stopwatch.GetTimestamp();
    }
}
