// Targets that take as much of the daemon as they can, and one with a large heap.

using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

/// <summary>After a line on stdin, blocks for good in fixture_run of the library args[0].</summary>
static unsafe class BlockedInLibrary
{
    static void Run(string[] args)
    {
        nint library = NativeLibrary.Load(args[0]);
        var run = (delegate* unmanaged<nint, long, nint>)NativeLibrary.GetExport(library, "fixture_run");
        nint pause = NativeLibrary.GetExport(NativeLibrary.GetMainProgramHandle(), "pause");
        Stage.Ready();
        Stage.Listen();
        while (true)
            run(pause, 0);
    }
}

/// <summary>Starts args[0] native threads that only wait, or as many as the machine allows, and says how many.</summary>
static unsafe class NativeThreads
{
    [DllImport("libc")] static extern int pthread_attr_init(byte* attributes);
    [DllImport("libc")] static extern int pthread_attr_setstack(byte* attributes, byte* stack, nuint size);
    [DllImport("libc")] static extern int pthread_create(nint* thread, byte* attributes, nint start, nint argument);

    static void Run(string[] args)
    {
        const nuint stackBytes = 32 << 10;
        nint pause = NativeLibrary.GetExport(NativeLibrary.GetMainProgramHandle(), "pause"), thread;
        int wanted = int.Parse(args[0]), count = 0;
        // One block holds every stack, as a mapping for each would exceed vm.max_map_count.
        var stacks = (byte*)NativeMemory.AlignedAlloc((nuint)wanted * stackBytes, 4096);
        byte* attributes = stackalloc byte[128];
        pthread_attr_init(attributes);
        Stage.Ready();
        for (; count < wanted; count++)
        {
            pthread_attr_setstack(attributes, stacks + (nuint)count * stackBytes, stackBytes);
            if (pthread_create(&thread, attributes, pause, 0) != 0)
                break;
        }
        Stage.Say(count);
        Thread.Sleep(Timeout.Infinite);
    }
}

/// <summary>Runs in deep stacks that never repeat, which make the largest history, until it hears a line.</summary>
static class RandomStacks
{
    static long sink;

    static void Run(string[] args)
    {
        Stage.Ready();
        while (!Stage.TryListen(out _))
            Left(1000);
        Thread.Sleep(Timeout.Infinite);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Left(int depth) => 1 + (depth == 0 ? Spin() : Random.Shared.Next(2) == 0 ? Left(depth - 1) : Right(depth - 1));

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Right(int depth) => 2 + (depth == 0 ? Spin() : Random.Shared.Next(2) == 0 ? Left(depth - 1) : Right(depth - 1));

    static long Spin()
    {
        for (int i = 0; i < 200_000; i++)
            sink = sink * 31 + i;
        return sink;
    }
}

/// <summary>Keeps args[0] objects of the class Heap.Order alive.</summary>
static class Heap
{
    sealed class Order
    {
        public Order Previous;
    }

    static void Run(string[] args)
    {
        var orders = new Order[int.Parse(args[0])];
        for (int i = 0; i < orders.Length; i++)
            orders[i] = new Order { Previous = i % 100 == 0 ? null : orders[i - 1] };
        Stage.Ready();
        Thread.Sleep(Timeout.Infinite);
        GC.KeepAlive(orders);
    }
}
