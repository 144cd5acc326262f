using System.Threading.Tasks;

/// <summary>Waits for an async method as the entry point of an `async Task Main` does.</summary>
static class AsyncMain
{
    static void Run(string[] args) => Serve().GetAwaiter().GetResult();

    static async Task Serve()
    {
        Stage.Ready();
        while (true)
            await Poll();
    }

    static async Task Poll() => await Task.Delay(500);
}
