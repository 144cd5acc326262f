using System;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

/// <summary>Every pool worker waits for a task that needs a worker. Says how many there are.</summary>
static class StarvedPool
{
    static void Run(string[] args)
    {
        int workers = Math.Max(8, Environment.ProcessorCount);
        ThreadPool.SetMaxThreads(workers, workers);
        ThreadPool.SetMinThreads(workers, 1);
        var allStarted = new Barrier(workers + 1);
        for (int i = 0; i < workers; i++)
            Task.Run(() =>
            {
                allStarted.SignalAndWait();
                return GuiltyCall();
            });
        allStarted.SignalAndWait();
        Stage.Ready();
        Stage.Say(workers);
        Thread.Sleep(Timeout.Infinite);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int GuiltyCall() => LoadAsync().Result + 1;

    static async Task<int> LoadAsync()
    {
        await Task.Delay(100);
        return 1;
    }
}
