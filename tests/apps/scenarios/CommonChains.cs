// The chains that Mono's program in ../mono has too, so they need only mscorlib.

using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

public static partial class Chains
{
    const MethodImplOptions Kept = MethodImplOptions.NoInlining;

    static long sink;
    static readonly object[] cells = new object[64];
    static volatile bool collecting;

    static void Collect()
    {
        for (; collecting; Helper.Sleep(300_000))
            GC.Collect(0);
    }

    [MethodImpl(Optimized)]
    public static long Work(int rounds)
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

    [MethodImpl(Kept)]
    static void Recursion() => sink += Descend(500);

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

    interface IShape
    {
        int Corners();
    }

    sealed class Box
    {
        public object Content;
    }

    [DllImport("helper", EntryPoint = "helper_spin_in_signal_handler")]
    static extern int SpinInSignalHandler();

    [MethodImpl(Kept)]
    static void Signal() => sink += SpinInSignalHandler();
}
