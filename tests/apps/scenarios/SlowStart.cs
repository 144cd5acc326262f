// Starts up in three steps of known length, and then idles.

using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Threading;

static class SlowStart
{
    public static void Run(string[] arguments)
    {
        Connect();
        WarmUp();
        Migrate();
        Stage.Ready();
        Stage.Listen();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Connect() => Thread.Sleep(2000);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void WarmUp()
    {
        for (var watch = Stopwatch.StartNew(); watch.ElapsedMilliseconds < 600;) Thread.SpinWait(1000);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Migrate() => Thread.Sleep(900);
}
