// Threads with names that the kernel's 15 bytes cannot hold.

using System.Runtime.CompilerServices;
using System.Threading;

/// <summary>Each thread waits in a method of its own. A line from the test renames the one in Renamed.</summary>
static class NamedThreads
{
    static readonly SemaphoreSlim parked = new(0);

    static void Run(string[] args)
    {
        Thread.CurrentThread.Name = "the main thread of the shop";
        Start("price-refresh-worker-1", First);
        Start("price-refresh-worker-2", Second);
        Start("Größenberechnung für 価格", Foreign);
        Start("short", Parent);
        Start("a name that is about to go", Renamed);
        for (int i = 0; i < 6; i++)
            parked.Wait();
        Stage.Ready();
        sink += Park();
    }

    static void Start(string name, ThreadStart work) => new Thread(work) { Name = name, IsBackground = true }.Start();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Park()
    {
        parked.Release();
        Thread.Sleep(Timeout.Infinite);
        return 0;
    }

    static int sink;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void First() => sink += Park() + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Second() => sink += Park() + 2;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Foreign() => sink += Park() + 3;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Parent()
    {
        Start(null, Unnamed);
        sink += Park() + 4;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Unnamed() => sink += Park() + 5;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Renamed()
    {
        parked.Release();
        Stage.Listen();
        Thread.CurrentThread.Name = "quite another name, and a long one";
        Stage.Say("renamed");
        AfterRenaming();
        sink++;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void AfterRenaming() => sink += Park() + 6;
}
