// A web service with an endpoint for each kind of trouble. It prints its address, and ends with its input.
// A test finds a line by the comment at its end.

using System;
using System.Linq;
using System.Net;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;
using static System.Runtime.CompilerServices.MethodImplOptions;

sealed class Row
{
    public Row Next;
    public long A, B, C, D;
}

sealed class Session
{
    public long A, B, C, D, E, F, G, H, I, J, K, L;
    public Session Previous;
}

#if NEWER
sealed class AddedInTheNewerBuild { }
#endif

static class Work
{
    static readonly int TaxPercent = int.Parse(Environment.GetEnvironmentVariable("TAX_PERCENT") ?? "100");
    static long sink;

    [MethodImpl(AggressiveInlining)]
    static long Mix(long x, int rounds)
    {
        for (int i = 0; i < rounds; i++)
            x = x * 6364136223846793005 + (x >> 17);
        return x;
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    public static void Price() => sink = Mix(sink, 500_000);

    [MethodImpl(NoInlining | AggressiveOptimization)]
    public static void Tax() => sink = Mix(sink, 3_000 * TaxPercent);

    [MethodImpl(NoInlining | AggressiveOptimization)]
    public static void Render() => sink = Mix(sink, 200_000);
}

static class Trouble
{
    static readonly object Gate = new(), Visits = new(), Left = new(), Right = new();
    static readonly Row[] Rows = new Row[400_000];
    static Session sessions;
    static long sink;

    public static void Map(WebApplication app)
    {
        app.MapGet("/healthy", Healthy);
        app.MapGet("/order", () => { Work.Price(); Work.Tax(); Work.Render(); });
        app.MapGet("/cpu", Search);
        app.MapGet("/gc", Export);
        app.MapGet("/lock", Basket);
        app.MapGet("/reload", Reload);
        app.MapGet("/deadlock/{side}", Transfer);
        app.MapGet("/exceptions", Validate);
        app.MapGet("/await", Ship);
        app.MapGet("/blocked", Query);
        app.MapGet("/starvation", Profile);
        app.MapGet("/managed", SignIn);
        app.MapGet("/native", Resize);
        app.MapGet("/crash", () => new Thread(Crash).UnsafeStart());
        // A thread that carries a context catches the exception, and throws it again.
        app.MapGet("/rethrown", () => new Thread(Crash).Start());
    }

    // It takes a lock, awaits, sleeps, allocates and throws, but only a little.
    static async Task<string> Healthy()
    {
        await Task.Delay(5);
        lock (Visits)
            Thread.Sleep(1);
        try
        {
            int.Parse(new string('x', 100));
        }
        catch (FormatException) { }
        return "well";
    }

    static void Search()
    {
        for (long i = 0; i < 20_000_000; i++) sink += i ^ sink; // line: cpu
    }

    static void Export()
    {
        for (int i = 0; i < Rows.Length; i++) Rows[i] = new Row { Next = new Row() }; // line: gc
    }

    static void Basket()
    {
        lock (Gate)
            sink++;
    }

    static void Reload()
    {
        lock (Gate)
            Thread.Sleep(700); // line: lock
    }

    static void Transfer(string side)
    {
        var (first, second) = side == "left" ? (Left, Right) : (Right, Left);
        lock (first)
        {
            Thread.Sleep(1000);
            lock (second) // line: deadlock
                sink++;
        }
    }

    static void Validate()
    {
        for (int i = 0; i < 1000; i++)
            try
            {
                throw new ArgumentException(); // line: exceptions
            }
            catch (ArgumentException) { }
    }

    static async Task Ship()
    {
        await Task.Delay(10);
        await Task.Delay(1500); // line: await
    }

    static void Query()
    {
        Thread.Sleep(300); // line: blocked
    }

    static async Task Fetch() => await Task.Delay(500);

    static void Profile()
    {
        Fetch().Wait(); // line: starvation
    }

    static void SignIn()
    {
        for (int i = 0; i < 1000; i++) sessions = new Session { Previous = sessions }; // line: managed
    }

    static void Resize()
    {
        const int size = 200_000;
        Marshal.Copy(Pixels, 0, Marshal.AllocHGlobal(size), size);
    }

    static readonly byte[] Pixels = new byte[200_000];

    static void Crash()
    {
        Thread.Sleep(100);
        throw new InvalidOperationException();
    }
}

static class Incidents
{
    static async Task Main()
    {
        var builder = WebApplication.CreateBuilder();
        builder.Logging.SetMinimumLevel(LogLevel.Critical);
        builder.WebHost.ConfigureKestrel(kestrel => kestrel.Listen(IPAddress.Loopback, 0));
        var app = builder.Build();
        Trouble.Map(app);
        Variants.Map(app);
        Decoys.Start(app);
        await app.StartAsync();
        Console.WriteLine(app.Urls.First());
        new Thread(() =>
        {
            Console.ReadLine();
            Environment.Exit(0);
        }).Start();
        await app.WaitForShutdownAsync();
    }
}
