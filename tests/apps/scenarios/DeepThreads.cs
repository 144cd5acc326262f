using System;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Threading;

/// <summary>
/// Four threads whose samples are slow to unwind, each args[0] frames deep in a method of its own. At the bottom
/// they run emitted and native code, throw, allocate and wait for one lock.
/// </summary>
static class DeepThreads
{
    static readonly object Gate = new();
    static readonly Action<Action> Emitted = Emit();
    static object? kept;

    static void Run(string[] args)
    {
        foreach (Func<int, int> descend in new Func<int, int>[] { North, East, South, West })
            new Thread(() => descend(int.Parse(args[0]))) { IsBackground = true, Name = descend.Method.Name }.Start();
        Stage.Ready();
        Thread.Sleep(Timeout.Infinite);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int North(int depth) => depth == 0 ? Bottom() : North(depth - 1) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int East(int depth) => depth == 0 ? Bottom() : East(depth - 1) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int South(int depth) => depth == 0 ? Bottom() : South(depth - 1) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int West(int depth) => depth == 0 ? Bottom() : West(depth - 1) + 1;

    static Action<Action> Emit()
    {
        DynamicMethod method = new("CallsBack", null, new[] { typeof(Action) });
        ILGenerator il = method.GetILGenerator();
        il.Emit(OpCodes.Ldarg_0);
        il.Emit(OpCodes.Callvirt, typeof(Action).GetMethod("Invoke")!);
        il.Emit(OpCodes.Ldc_I4_0);
        il.Emit(OpCodes.Pop);
        il.Emit(OpCodes.Ret);
        return method.CreateDelegate<Action<Action>>();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Bottom()
    {
        while (true)
        {
            Emitted(() => Helper.Spin(500_000));
            kept = new byte[10_000];
            lock (Gate)
                Helper.Spin(100_000);
            try
            {
                throw new InvalidOperationException();
            }
            catch (InvalidOperationException)
            {
            }
        }
    }
}
