// Further ways into each kind of trouble, and decoys: work that looks like trouble and is none.
// A test finds a line by the comment at its end.

using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.IO.Compression;
using System.IO;
using System.Linq;
using System.Net;
using System.Net.Http;
using System.Net.Sockets;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using static System.Runtime.CompilerServices.MethodImplOptions;

sealed class Visit
{
    public long A, B, C, D, E, F, G, H, I, J, K, L, M, N, O, P, Q, R, S, T;
}

static class Variants
{
    static readonly object Stock = new();
    static readonly object[] Forks = [new(), new(), new()];
    static readonly ReaderWriterLockSlim Rates = new();
    static readonly SemaphoreSlim Licence = new(1);
    static readonly HttpClient Client = new(new SocketsHttpHandler { UseProxy = false });
    static readonly string[] Words = [.. Enumerable.Range(0, 50_000).Select(i => $"{i * 7919 % 50_021}")];
    static readonly string[] Labels = new string[1_500_000];
    static readonly ConcurrentQueue<Visit> Visits = new();
    static readonly List<byte[]> Thumbnails = [];
    static readonly byte[] Noise = new byte[1 << 20];
    static long sink;

    public static void Map(WebApplication app)
    {
        new Random(1).NextBytes(Noise);
        app.Use(async (context, next) =>
        {
            if (context.Request.Path == "/starvation/middleware")
                Authorize();
            await next(context);
        });
        app.MapGet("/cpu/sort", Sort);
        app.MapGet("/cpu/background", (int seconds) => Background("packer", seconds, Pack));
        app.MapGet("/gc/background", (int seconds) => Background("labeller", seconds, Relabel));
        app.MapGet("/lock/busy", (int seconds) => Background("stocktaking", seconds, TakeStock));
        app.MapGet("/lock/stock", Reserve);
        app.MapGet("/lock/writer", (int seconds) => Background("rates", seconds, WriteRates));
        app.MapGet("/lock/reader", ReadRates);
        app.MapGet("/deadlock/three", () => Parallel.For(0, 3, seat => new Thread(() => Dine(seat)).Start()));
        app.MapGet("/exceptions/parse", Parse);
        app.MapGet("/exceptions/async", RetryAsync);
        app.MapGet("/await/http", Quote);
        app.MapGet("/await/semaphore", Print);
        app.MapGet("/blocked/socket", Receive);
        app.MapGet("/blocked/event", AwaitSignal);
        app.MapGet("/starvation/middleware", () => "let in");
        app.MapGet("/starvation/fan-out", () => Task.WhenAll(Enumerable.Range(0, 40).Select(_ => Task.Run(Notify))));
        app.MapGet("/memory/queue", Remember);
        app.MapGet("/memory/arrays", KeepThumbnail);
        app.MapGet("/exit/overflow", () => new Thread(() => Descend(0)).UnsafeStart());
        app.MapGet("/exit/fail-fast", GiveUp);
        app.MapGet("/exit/memory", Hoard);
    }

    static void Background(string name, int seconds, Action work)
    {
        long end = Environment.TickCount64 + 1000 * seconds;
        var thread = new Thread(() =>
        {
            while (Environment.TickCount64 < end)
                work();
        }) { Name = name, IsBackground = true };
        thread.UnsafeStart();
    }

    static void Sort()
    {
        string[] words = (string[])Words.Clone();
        Array.Sort(words, StringComparer.OrdinalIgnoreCase); // line: cpu sort
    }

    [MethodImpl(NoInlining)]
    static void Pack()
    {
        using var packed = new GZipStream(Stream.Null, CompressionLevel.SmallestSize, true);
        packed.Write(Noise); // line: cpu background
    }

    [MethodImpl(NoInlining)]
    static void Relabel()
    {
        for (int i = 0; i < Labels.Length; i++) Labels[i] = new string('x', 20); // line: gc background
    }

    [MethodImpl(NoInlining)]
    static void TakeStock()
    {
        lock (Stock)
            for (long i = 0; i < 400_000_000; i++) sink += i ^ sink; // line: lock busy
        Thread.Sleep(1);
    }

    static void Reserve()
    {
        lock (Stock)
            sink++;
    }

    [MethodImpl(NoInlining)]
    static void WriteRates()
    {
        Rates.EnterWriteLock();
        Thread.Sleep(600); // line: lock writer
        Rates.ExitWriteLock();
        Thread.Sleep(1);
    }

    static void ReadRates()
    {
        Rates.EnterReadLock();
        Rates.ExitReadLock();
    }

    [MethodImpl(NoInlining)]
    static void Dine(int seat)
    {
        lock (Forks[seat])
        {
            Thread.Sleep(500);
            lock (Forks[(seat + 1) % 3]) // line: deadlock three
                sink++;
        }
    }

    static void Parse()
    {
        for (int i = 0; i < 1000; i++)
            try
            {
                sink += long.Parse("n/a"); // line: exceptions parse
            }
            catch (FormatException) { }
    }

    static async Task ConnectAsync()
    {
        await Task.CompletedTask;
        throw new TimeoutException(); // line: exceptions async
    }

    static void RetryAsync()
    {
        for (int i = 0; i < 1000; i++)
            sink += ConnectAsync().Exception.InnerExceptions.Count;
    }

    static async Task Quote(int port)
    {
        await Task.Delay(10);
        await Client.GetStringAsync($"http://127.0.0.1:{port}/"); // line: await http
    }

    static async Task Print()
    {
        await Licence.WaitAsync(); // line: await semaphore
        await Task.Delay(100);
        Licence.Release();
    }

    static void Receive(int port)
    {
        using var socket = new Socket(SocketType.Stream, ProtocolType.Tcp);
        socket.Connect(IPAddress.Loopback, port);
        socket.Send("GET / HTTP/1.0\r\n\r\n"u8);
        socket.Receive(new byte[100]); // line: blocked socket
    }

    static void AwaitSignal()
    {
        using var signal = new ManualResetEventSlim();
        signal.Wait(400); // line: blocked event
    }

    static async Task<bool> AskAsync()
    {
        await Task.Delay(300);
        return true;
    }

    [MethodImpl(NoInlining)]
    static void Authorize()
    {
        sink += AskAsync().Result ? 1 : 0; // line: starvation middleware
    }

    static void Notify()
    {
        Thread.Sleep(100); // line: starvation fan-out
    }

    static void Remember()
    {
        for (int i = 0; i < 600; i++) Visits.Enqueue(new Visit()); // line: memory queue
    }

    static void KeepThumbnail()
    {
        byte[] thumbnail = new byte[100_000]; // line: memory arrays
        Array.Fill(thumbnail, (byte)1);
        Thumbnails.Add(thumbnail);
    }

    [MethodImpl(NoInlining)]
    static int Descend(int depth) => Descend(depth + 1) + 1; // line: exit overflow

    static void GiveUp()
    {
        Environment.FailFast(null); // line: exit fail-fast
    }

    static void Hoard()
    {
        while (true)
        {
            Marshal.Copy(Noise, 0, Marshal.AllocHGlobal(Noise.Length), Noise.Length);
            Thread.Sleep(2);
        }
    }
}

static class Decoys
{
    static readonly object Unwanted = new();

    public static void Start(WebApplication app)
    {
        app.MapGet("/poll", () => Task.Delay(Timeout.Infinite));
        new Thread(HoldALockThatNobodyWants) { IsBackground = true }.Start();
        new Thread(Tick) { IsBackground = true }.Start();
        _ = SleepUntilMidnight();
    }

    static void HoldALockThatNobodyWants()
    {
        lock (Unwanted)
            Thread.Sleep(Timeout.Infinite);
    }

    // It is the largest use of the CPU in quiet time.
    static void Tick()
    {
        while (true)
        {
            Work.Price();
            Thread.Sleep(10);
        }
    }

    static async Task SleepUntilMidnight() => await Task.Delay(TimeSpan.FromHours(12));
}
