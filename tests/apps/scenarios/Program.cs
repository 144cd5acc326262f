// Scenarios NAME [ARGUMENT]... runs `static void Run(string[] args)` of the class with that name.
// It ends when its stdin closes, so a test that dies leaves nothing spinning.

using System;
using System.Collections.Concurrent;
using System.Linq;
using System.Reflection;
using System.Threading;

static class Program
{
    static int Main(string[] args)
    {
        const BindingFlags anyStatic = BindingFlags.Static | BindingFlags.Public | BindingFlags.NonPublic;
        MethodInfo run = typeof(Program).Assembly.GetTypes()
            .Where(type => type.Name == args.FirstOrDefault() || type.FullName == args.FirstOrDefault())
            .Select(type => type.GetMethod("Run", anyStatic, new[] { typeof(string[]) }))
            .FirstOrDefault(method => method != null);
        if (run == null)
        {
            Console.Error.WriteLine($"no class named '{args.FirstOrDefault()}' has Run(string[])");
            return 2;
        }
        Stage.Open();
        // Through a delegate, so that no reflection frames stand between Main and the scenario.
        run.CreateDelegate<Action<string[]>>()(args[1..]);
        return 0;
    }
}

/// <summary>A scenario's conversation with its test, a line at a time.</summary>
static class Stage
{
    static readonly BlockingCollection<string> heard = new();

    /// <summary>Lets the test go on. Every scenario calls it once.</summary>
    public static void Ready() => Say("ready");

    public static void Say(object line) => Console.WriteLine(line);

    /// <summary>Waits for the test's next line.</summary>
    public static string Listen() => heard.Take();

    public static bool TryListen(out string line) => heard.TryTake(out line);

    /// <summary>Starts a background thread.</summary>
    public static Thread Start(Action work)
    {
        var thread = new Thread(work.Invoke) { IsBackground = true };
        thread.Start();
        return thread;
    }

    internal static void Open() => Start(ReadInput);

    static void ReadInput()
    {
        while (Console.ReadLine() is string line)
            heard.Add(line);
        Environment.Exit(0);
    }
}
