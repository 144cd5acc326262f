// What the service does. A test finds a line by the comment at its end.

using System;
using System.Diagnostics;
using System.Net.Http;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;
using Grpc.Core;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Mvc;
using Microsoft.Extensions.Hosting;
using static System.Runtime.CompilerServices.MethodImplOptions;

/// <summary>The method that all endpoints share. Its callee tells a test which endpoint a sample really had.</summary>
static class Shared
{
    static readonly long WorkNs = 1000 * long.Parse(Environment.GetEnvironmentVariable("WORK_US") ?? "1000");
    static readonly int PauseMs = int.Parse(Environment.GetEnvironmentVariable("PAUSE_MS") ?? "0");
    static readonly string Allocates = Environment.GetEnvironmentVariable("ALLOCATES");
    static readonly object[] Kept = new object[Allocates == "survivors" ? 20_000 : 1];

    public static async Task<string> Work(Action spin, int pauses = 1)
    {
        if (PauseMs > 0)
            await Task.Delay(PauseMs * pauses);
        else
            await Task.Yield();
        spin();
        return "done";
    }

    [MethodImpl(NoInlining | NoOptimization)] public static void ForAlpha() => Spin();
    [MethodImpl(NoInlining | NoOptimization)] public static void ForBeta() => Spin();
    [MethodImpl(NoInlining | NoOptimization)] public static void ForGamma() => Spin();
    [MethodImpl(NoInlining | NoOptimization)] public static void ForDelta() => Spin();

    [MethodImpl(NoInlining)]
    static void Spin()
    {
        for (long end = Stopwatch.GetTimestamp() + WorkNs, now; (now = Stopwatch.GetTimestamp()) < end;)
            if (Allocates != null)
                Kept[now % Kept.Length] = new byte[200];
    }
}

[ApiController]
public sealed class GammaController : ControllerBase
{
    [HttpGet("gamma/{name}")]
    public async Task<string> Get(string name) => await Shared.Work(Shared.ForGamma, pauses: 4);
}

[BindServiceMethod(typeof(Delta), nameof(Bind))]
public class Delta
{
    static readonly Marshaller<byte[]> Bytes = Marshallers.Create(bytes => bytes, bytes => bytes);

    public static void Bind(ServiceBinderBase binder, Delta service) =>
        binder.AddMethod(new Method<byte[], byte[]>(MethodType.Unary, "delta", nameof(Call), Bytes, Bytes),
            service == null ? null : new UnaryServerMethod<byte[], byte[]>(service.Call));

    public virtual async Task<byte[]> Call(byte[] request, ServerCallContext context)
    {
        await Shared.Work(Shared.ForDelta);
        return request;
    }
}

sealed class Janitor : BackgroundService
{
    protected override async Task ExecuteAsync(CancellationToken stopping)
    {
        while (true)
            await Task.Delay(60_000, stopping); // line: janitor
    }
}

static class Endpoints
{
    static readonly SemaphoreSlim Never = new(0);
    static readonly HttpClient Client = new();
    static readonly object Gate = new();
    static object kept;

    public static void Map(WebApplication app)
    {
        app.MapGet("/alpha/{id}", Alpha);
        app.MapPost("/beta", Beta);
        app.MapControllers();
        app.MapGrpcService<Delta>();
        app.MapGet("/sync", () => Shared.ForAlpha());
        app.MapGet("/steps", Steps);
        app.MapGet("/hang/{secret}", Hang);
        app.MapGet("/wrapped", Wrapped);
        app.MapGet("/forever", Forever);
        app.MapGet("/sleep", Sleep);
        app.MapGet("/locked", Locked);
        app.MapGet("/throw", Throw);
        app.MapGet("/spin/{core}", Spinning.Request);
    }

    static async Task<string> Alpha(int id) => await Shared.Work(Shared.ForAlpha);

    static async Task<string> Beta()
    {
        await Shared.Work(() => { }, pauses: 2);
        await Task.Run(Shared.ForBeta);
        return "done";
    }

    static async Task Steps(int megabytes, string downstream)
    {
        for (int i = 0; i < 1000 * megabytes; i++)
            kept = new byte[1000];
        long start = Stopwatch.GetTimestamp();
        await Task.Delay(600); // line: first
        Totals.Add("first", start);
        start = Stopwatch.GetTimestamp();
        await Client.GetStringAsync(downstream); // line: second
        Totals.Add("second", start);
        start = Stopwatch.GetTimestamp();
        await Task.WhenAll(Task.Delay(100), Task.Delay(50)); // line: third
        Totals.Add("third", start);
    }

    static async Task<string> Hang(string secret, HttpRequest request)
    {
        string token = request.Headers.Authorization;
        Totals.Add("hanging", 0);
        await Reserve(); // line: hang
        return secret + token;
    }

    static async Task Reserve()
    {
        await Never.WaitAsync(); // line: reserve
    }

    static async Task Wrapped()
    {
        Totals.Add("hanging", 0);
        await Task.Run(Reserve); // line: wrapped
    }

    // Nothing refers to this delay, so a collection frees it with all that awaits it.
    static async Task Forever()
    {
        Totals.Add("hanging", 0);
        await Task.Delay(Timeout.Infinite);
    }

    static async Task Sleep()
    {
        await Task.Yield();
        Totals.Add("hanging", 0);
        Thread.Sleep(Timeout.Infinite);
    }

    static void Locked()
    {
        lock (Gate)
            Thread.Sleep(20);
    }

    static async Task Throw()
    {
        await Task.Yield();
        for (int i = 0; i < 10; i++)
            try
            {
                throw new FormatException();
            }
            catch (FormatException) { }
    }
}
