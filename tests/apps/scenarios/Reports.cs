// Targets for the tests of nettracectl.

using System;
using System.Diagnostics;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Threading;

/// <summary>Spins inside a dynamic method whose name means something to every output format.</summary>
static class AwkwardName
{
    const string Name = "<img src=x onerror=\"document.title='run'\"></script><!--;\u001b[31m\u202e\n&amp; é\\";

    static void Run(string[] args)
    {
        var method = new DynamicMethod(Name, null, new[] { typeof(Action) }, typeof(AwkwardName).Module);
        ILGenerator code = method.GetILGenerator();
        code.Emit(OpCodes.Ldarg_0);
        code.Emit(OpCodes.Callvirt, typeof(Action).GetMethod("Invoke"));
        // A second call keeps the first from becoming a jump.
        code.Emit(OpCodes.Call, typeof(Thread).GetMethod("MemoryBarrier"));
        code.Emit(OpCodes.Ret);
        method.CreateDelegate<Action<Action>>()(Spin);
    }

    static void Spin()
    {
        Stage.Ready();
        while (true)
            Phases.Burn(10);
    }
}

/// <summary>Runs Calm or Spike for as many milliseconds as it is told, such as "Spike 500".</summary>
static class Phases
{
    static long sink;

    static void Run(string[] args)
    {
        Stage.Ready();
        while (true)
        {
            string[] words = Stage.Listen().Split();
            (words[0] == "Spike" ? (Action<int>)Spike : Calm)(int.Parse(words[1]));
            Stage.Say("done");
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Calm(int ms) => sink += Burn(ms);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Spike(int ms) => sink += Burn(ms);

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static long Burn(int ms)
    {
        long value = 1;
        for (var clock = Stopwatch.StartNew(); clock.ElapsedMilliseconds < ms;)
            for (int i = 0; i < 50_000; i++)
                value = value * 31 + i;
        return value;
    }
}

/// <summary>Work, recursion, sleeps and short-lived threads, for comparing two readers of a trace.</summary>
static class Medley
{
    static long sink;

    static void Run(string[] args)
    {
        Stage.Start(() =>
        {
            while (true)
                Stage.Start(Visit).Join();
        });
        Stage.Ready();
        while (true)
        {
            Descend(6);
            Nap();
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Descend(int depth) => sink += depth == 0 ? Phases.Burn(12) : Descend(depth - 1);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Nap() => sink += new ManualResetEventSlim().Wait(20) ? 1 : 0;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Visit()
    {
        sink += Phases.Burn(5);
        Nap();
        sink++;
    }
}

/// <summary>Works for args[0] milliseconds, and exits with status args[1].</summary>
static class BriefJob
{
    static void Run(string[] args)
    {
        Phases.Burn(int.Parse(args[0]));
        Environment.Exit(int.Parse(args[1]));
    }
}
