// Targets for the tests of lines. A test finds a line of this file by the comment at its end.

using System;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Linq.Expressions;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;
using System.Threading;
using System.Threading.Tasks;

[assembly: AssemblyInformationalVersion("1.2.3+abc")]

/// <summary>
/// For each line "plain SECONDS" or "async SECONDS", runs three loops in one method, and answers with the
/// CPU time that each took by its own clock.
/// </summary>
static class ThreeLoops
{
    const int Rounds = 4_000_000;
    static readonly long[] times = new long[3];
    static long sink;

    static void Run(string[] args)
    {
        Stage.Ready();
        while (true)
        {
            string[] words = Stage.Listen().Split();
            long end = Stopwatch.GetTimestamp() + (long)(double.Parse(words[1]) * Stopwatch.Frequency);
            Array.Clear(times);
            if (words[0] == "async")
                LoopAsync(end).Wait();
            else
                Loop(end);
            Stage.Say(string.Join(' ', times));
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Now() => Helper.ThreadCpuNanoseconds();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Book(int loop, long start, long value)
    {
        times[loop] += Now() - start;
        sink += value;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Loop(long end)
    {
        while (Stopwatch.GetTimestamp() < end)
        {
            long value = sink, start = Now();
            for (int i = 0; i < 6 * Rounds; i++) value = value * 31 + (value >> 7); // plain 0
            Book(0, start, value);
            start = Now();
            for (int i = 0; i < 3 * Rounds; i++) value = value * 33 + (value >> 5); // plain 1
            Book(1, start, value);
            start = Now();
            for (int i = 0; i < Rounds; i++) value = value * 63 + (value >> 3); // plain 2
            Book(2, start, value);
        }
    }

    static async Task LoopAsync(long end)
    {
        while (Stopwatch.GetTimestamp() < end)
        {
            await Task.Yield();
            long first = sink, firstStart = Now();
            for (int i = 0; i < 6 * Rounds; i++) first = first * 31 + (first >> 7); // async 0
            Book(0, firstStart, first);
            await Task.Yield();
            long second = sink, secondStart = Now();
            for (int i = 0; i < 3 * Rounds; i++) second = second * 33 + (second >> 5); // async 1
            Book(1, secondStart, second);
            await Task.Yield();
            long third = sink, thirdStart = Now();
            for (int i = 0; i < Rounds; i++) third = third * 63 + (third >> 3); // async 2
            Book(2, thirdStart, third);
        }
    }
}

/// <summary>Parks a thread under each kind of call.</summary>
static class Calls
{
    static readonly SemaphoreSlim parked = new(0);
    static int after;

    static void Run(string[] args)
    {
        Action[] calls = [Plain, Catching, Disposing, Inlining, Overridden, Compile("Handle"), Compile("Other")];
        foreach (Action call in calls)
        {
            Stage.Start(call);
            parked.Wait();
        }
        Stage.Ready();
        Thread.Sleep(Timeout.Infinite);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Park()
    {
        parked.Release();
        Thread.Sleep(Timeout.Infinite); // park
        return after;
    }

    static void Plain()
    {
        Park(); // plain call
        after++;
    }

    static void Catching()
    {
        try
        {
            throw new InvalidOperationException();
        }
        catch (InvalidOperationException)
        {
            Park(); // catching call
            after++;
        }
    }

    sealed class Resource : IDisposable
    {
        [MethodImpl(MethodImplOptions.NoInlining)]
        public void Dispose() => after += Park();
    }

    static void Disposing()
    {
        using (new Resource())
            GC.KeepAlive(parked);
        after++;
    }

    static void Inlining()
    {
        Outer(); // inlining call
        after++;
    }

    static int Outer() => Inner() + 1; // outer call

    static int Inner() => Park() + 1; // inner call

    class Base
    {
        public virtual int Work() => 0;
    }

    sealed class Derived : Base
    {
        [MethodImpl(MethodImplOptions.NoInlining)]
        public override int Work() => Park() + 1;
    }

    static void Overridden() => CallBase(new Derived());

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void CallBase(Base target)
    {
        target.Work(); // virtual call
        after++;
    }

    static int Handle() => Park() + 1; // handler

    static int Other() => Park() + 2; // other handler

    // In the shape in which ASP.NET Core calls a controller's action.
    static Action Compile(string name)
    {
        MethodInfo handler = typeof(Calls).GetMethod(name, BindingFlags.Static | BindingFlags.NonPublic);
        var call = Expression.Lambda<Func<object, object[], object>>(
            Expression.Convert(Expression.Call(handler), typeof(object)),
            Expression.Parameter(typeof(object)), Expression.Parameter(typeof(object[]))).Compile();
        return () => call(null, null);
    }
}

/// <summary>Runs Calls from a collectible copy of this assembly.</summary>
static class CallsInPlugin
{
    static void Run(string[] args) =>
        new AssemblyLoadContext("", isCollectible: true).LoadFromAssemblyPath(typeof(Calls).Assembly.Location)
            .GetType("Calls").GetMethod("Run", BindingFlags.Static | BindingFlags.NonPublic).Invoke(null, [args]);
}

/// <summary>Says the id that the compiler gave this build.</summary>
static class SayBuild
{
    static void Run(string[] args)
    {
        Stage.Say(typeof(SayBuild).Module.ModuleVersionId);
        Stage.Ready();
        Thread.Sleep(Timeout.Infinite);
    }
}

/// <summary>Makes up to args[0] methods of each assembly in the other arguments ready to run.</summary>
static class PrepareAll
{
    static void Run(string[] args)
    {
        string[] folders = [.. args[1..].Select(Path.GetDirectoryName).Distinct()];
        AssemblyLoadContext.Default.Resolving += (context, name) => folders
            .Select(folder => Path.Combine(folder, $"{name.Name}.dll")).Where(File.Exists)
            .Select(context.LoadFromAssemblyPath).FirstOrDefault();
        foreach (string path in args[1..])
        {
            Module module = AssemblyLoadContext.Default.LoadFromAssemblyPath(path).ManifestModule;
            for (int row = 1; row <= int.Parse(args[0]); row++)
                Prepare(module, 0x06000000 + row);
        }
        Stage.Ready();
        Thread.Sleep(Timeout.Infinite);
    }

    static void Prepare(Module module, int token)
    {
        try
        {
            RuntimeHelpers.PrepareMethod(module.ResolveMethod(token).MethodHandle);
        }
        catch (Exception)
        {
            // It is abstract or generic, needs an assembly that is missing, or is past the last.
        }
    }
}
