// A web service that times its own requests. It prints its addresses for HTTP/1.1 and HTTP/2, then "ready".
// To each line of its input it answers with its totals so far, as JSON. "collect" first runs full collections,
// and "grow" first allocates what it keeps.

using System;
using System.Collections.Concurrent;
using System.Diagnostics;
using System.Linq;
using System.Net;
using System.Text.Json;
using System.Threading;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Server.Kestrel.Core;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;

/// <summary>Nanoseconds by the service's own clock, under a name.</summary>
static class Totals
{
    static readonly ConcurrentDictionary<string, long[]> All = new();

    public static long[] Of(string name) => All.GetOrAdd(name, _ => new long[2]);

    public static void Add(string name, long start)
    {
        long[] total = Of(name);
        Interlocked.Increment(ref total[0]);
        Interlocked.Add(ref total[1], Stopwatch.GetTimestamp() - start);
    }

    public static string AsJson() => JsonSerializer.Serialize(All);
}

static class Service
{
    static object kept;

    static async Task Main(string[] args)
    {
        if (args[0] == "load")
        {
            await Load.Run(args[1..]);
            return;
        }
        var builder = WebApplication.CreateBuilder();
        builder.Logging.SetMinimumLevel(LogLevel.Critical);
        if (args[0] == "unlogged")
            builder.Logging.ClearProviders();
        builder.WebHost.ConfigureKestrel(kestrel =>
        {
            kestrel.Listen(IPAddress.Loopback, 0, listener => listener.Protocols = HttpProtocols.Http1);
            kestrel.Listen(IPAddress.Loopback, 0, listener => listener.Protocols = HttpProtocols.Http2);
        });
#if AUTOFAC
        builder.Host.UseServiceProviderFactory(
            new Autofac.Extensions.DependencyInjection.AutofacServiceProviderFactory());
#endif
        builder.Services.AddControllers();
        builder.Services.AddGrpc();
        builder.Services.AddHostedService<Janitor>();

        var app = builder.Build();
        app.Use(async (context, next) =>
        {
            long start = Stopwatch.GetTimestamp();
            await next(context);
            Totals.Add(context.Request.Path.Value.Split('/')[1], start);
        });
        Endpoints.Map(app);
        await app.StartAsync();

        Console.WriteLine(string.Join(" ", app.Urls.ToArray()));
        Console.WriteLine("ready");
        new Thread(Answer).Start();
        await app.WaitForShutdownAsync();
    }

    // Nearly all of this survives, so the collector does not compact, and fills the gaps that it has swept.
    static void Grow()
    {
        for (int i = 0; i < 500_000; i++)
            kept = Tuple.Create(kept);
    }

    static void Answer()
    {
        for (string line; (line = Console.ReadLine()) != null;)
        {
            for (int i = 0; line == "collect" && i < 3; i++)
                GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
            if (line == "grow")
                Grow();
            Console.WriteLine(Totals.AsJson());
        }
        Environment.Exit(0);
    }
}
