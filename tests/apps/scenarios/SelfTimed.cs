// Workloads that keep their own accounts, for a trace to be compared with.
//
// "NAME SECONDS" runs one on new threads and answers with a line of JSON: their ids, and the
// milliseconds that each thread and each phase took. Between workloads the process uses no CPU.

using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

/// <summary>Charges all the time since the last charge to the calling method.</summary>
sealed class Account(Func<long> clock)
{
    readonly Dictionary<string, long> phases = new(ReferenceEqualityComparer.Instance);
    long last = clock();

    public int Thread { get; } = Helper.ThreadId();
    public long Total { get; private set; }
    public IEnumerable<KeyValuePair<string, long>> Phases => phases;

    [MethodImpl(MethodImplOptions.NoInlining)]
    public void Charge([CallerMemberName] string phase = "")
    {
        long now = clock();
        phases[phase] = phases.GetValueOrDefault(phase) + now - last;
        Total += now - last;
        last = now;
    }
}

static class SelfTimed
{
    const long Microsecond = 1000, Millisecond = 1_000_000;
    // Optimized from the first call, so that no recompilation falls into a measurement.
    const MethodImplOptions Phase = MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization;

    static readonly Func<long> Wall = Stopwatch.GetTimestamp, Cpu = Helper.ThreadCpuNanoseconds;
    static readonly object[] From = [.. Enumerable.Range(0, 4096).Select(i => new object())], To = new object[4096];
    static long sink;
    static object garbage;

    static void Run(string[] args)
    {
        for (int i = args.Length > 0 ? int.Parse(args[0]) : 0; i > 0; i--)
            Stage.Start(Park);
        Stage.Ready();
        while (true)
        {
            string[] words = Stage.Listen().Split();
            Account[] accounts = Perform(words[0], (long)(double.Parse(words[1]) * 1e9));
            var phases = accounts.SelectMany(account => account.Phases).GroupBy(phase => phase.Key)
                .Select(group => $"\"{group.Key}\": {group.Sum(phase => phase.Value) / 1e6}");
            Stage.Say($"{{\"threads\": [{string.Join(", ", accounts.Select(account => account.Thread))}], " +
                $"\"totals\": [{string.Join(", ", accounts.Select(account => account.Total / 1e6))}], " +
                $"\"phases\": {{{string.Join(", ", phases)}}}}}");
        }
    }

    static Account[] Perform(string workload, long time) => workload switch
    {
        "managed" => Repeat(Cpu, time, a => ManagedWork(a, 5 * Millisecond)),
        // Long calls, because reading the thread's CPU clock between them is Managed time.
        "native" => Repeat(Cpu, time, a => NativeWork(a, 100 * Millisecond)),
        "suppressed" => Repeat(Cpu, time, a => SuppressedWork(a, 5 * Millisecond)),
        "interleaved" => Repeat(Cpu, time, a => { SmallMethods(a); CopyReferences(a); ShortCalls(a); }),
        "locked" => Repeat(Cpu, time, a => { EarlyInMillisecond(a); LateInMillisecond(a); }),
        "duty" => Repeat(Cpu, time, a => { CpuWork(a, 10 * Millisecond); Sleep(a, 90 * Millisecond); }),
        "after-idling" => Repeat(Cpu, time, a => { Sleep(a, 900 * Millisecond); CpuWork(a, 100 * Millisecond); }),
        "long-waits" => Repeat(Wall, time, a => Sleep(a, 3000 * Millisecond)),
        "slow-mix" => Repeat(Wall, time, a => Mix(a, About(60 * Millisecond))),
        "migrating" => Repeat(Cpu, time / 4, MoveAndWork, threads: 4),
        "mix" => Repeat(Wall, time, a => Mix(a, Millisecond)),
        "bursts" => Repeat(Wall, time, a => Mix(a, About(20 * Microsecond))),
        "allocating" => Repeat(Wall, time, a => { Allocate(a); Mix(a, About(100 * Microsecond)); }),
        "handoffs" => Handoffs(time),
        "pool" => Pool(time),
        "collected" => WhileCollecting(time),
        "undisturbed" => Repeat(Wall, time, WaitUndisturbed),
        _ => throw new ArgumentException($"no workload is named {workload}"),
    };

    static Account[] Repeat(Func<long> clock, long time, Action<Account> round, int threads = 1)
    {
        var accounts = new Account[threads];
        Thread[] started = [.. Enumerable.Range(0, threads).Select(index => Stage.Start(() =>
        {
            Account account = accounts[index] = new Account(clock);
            while (account.Total < time)
                round(account);
        }))];
        Array.ForEach(started, thread => thread.Join());
        return accounts;
    }

    // A spin on the clock swallows the interrupt that samples it, which pulls a cycle of fixed length into
    // step with any profiler's timer.
    static long About(long time) => Random.Shared.NextInt64(time / 2, time * 3 / 2);

    static void Mix(Account account, long unit)
    {
        ManagedWork(account, 3 * unit);
        NativeWork(account, 2 * unit);
        Sleep(account, 5 * unit);
    }

    // It switches every 100 µs or so. The kernel bills the switches to the thread, but no timer can interrupt them.
    static void MoveAndWork(Account account)
    {
        Helper.Pin(Random.Shared.Next(Environment.ProcessorCount));
        ManagedWork(account, About(100 * Microsecond));
        Sleep(account, About(150 * Microsecond));
    }

    // Blocks tens of thousands of times a second, in two places that differ only above the same native wait.
    static Account[] Handoffs(long time)
    {
        int question = Helper.NewBell(), answer = Helper.NewBell();
        Thread partner = Stage.Start(() =>
        {
            Helper.Pin(0);
            for (long work; (work = Helper.WaitForRing(question)) != long.MaxValue; Helper.Ring(answer, 1))
                Helper.Spin(work);
        });
        Account[] accounts = Repeat(Wall, time, account =>
        {
            if (account.Total == 0)
                Helper.Pin(0);
            ManagedWork(account, About(8 * Microsecond));
            ShortWait(account, question, answer);
            LongerWait(account, question, answer);
        });
        Helper.Ring(question, long.MaxValue);
        partner.Join();
        return accounts;
    }

    // More small work items than workers, with timers between them, so that workers spin, park and move.
    static Account[] Pool(long time)
    {
        long left = time;
        Task.WaitAll([.. Enumerable.Range(0, 32).Select(async _ =>
        {
            for (int round = 0; Interlocked.Add(ref left, -150 * Microsecond) > 0; round++)
            {
                await Task.Run(() => SpinFor(150 * Microsecond));
                if (round % 2 == 0)
                    await Task.Delay(5);
            }
        })]);
        return [];
    }

    // The loop never leaves managed code, so it waits only where a suspension has trapped it.
    static Account[] WhileCollecting(long time)
    {
        var survivors = new LinkedList<int>(Enumerable.Range(0, 1_200_000));
        using var done = new ManualResetEventSlim();
        Thread collector = Stage.Start(() =>
        {
            while (!done.Wait(2))
                GC.Collect();
        });
        Account[] accounts = Repeat(Wall, time, LongLoop);
        done.Set();
        collector.Join();
        GC.KeepAlive(survivors);
        return accounts;
    }

    [MethodImpl(Phase)]
    static void Park() => Thread.Sleep(Timeout.Infinite);

    [MethodImpl(Phase)]
    static long Multiply(int rounds)
    {
        long value = 1;
        for (int i = 0; i < rounds; i++)
            value = value * value + i;
        return value;
    }

    [MethodImpl(Phase)]
    static void SpinFor(long time)
    {
        for (long end = Stopwatch.GetTimestamp() + time; Stopwatch.GetTimestamp() < end;)
            sink += Multiply((int)Math.Min(time / 20, 50_000));
    }

    [MethodImpl(Phase)]
    static long Small(long value) => (value * 31 + 7) * value ^ (value >> 3);

    [MethodImpl(Phase)]
    static void ManagedWork(Account account, long time) { SpinFor(time); account.Charge(); }

    [MethodImpl(Phase)]
    static void LongLoop(Account account) { sink += Multiply(5_000_000); account.Charge(); }

    [MethodImpl(Phase)]
    static void CpuWork(Account account, long time)
    {
        for (long end = Cpu() + time; Cpu() < end;)
            sink += Multiply(20_000);
        account.Charge();
    }

    [MethodImpl(Phase)]
    static void NativeWork(Account account, long time) { Helper.Spin(time); account.Charge(); }

    [MethodImpl(Phase)]
    static void SuppressedWork(Account account, long time) { Helper.SpinWithoutTransition(time); account.Charge(); }

    [MethodImpl(Phase)]
    static void Sleep(Account account, long time) { Helper.Sleep(time); account.Charge(); }

    [MethodImpl(Phase)]
    static void SmallMethods(Account account)
    {
        long value = sink;
        for (long i = About(40_000); i > 0; i--)
            value = Small(value);
        sink = value;
        account.Charge();
    }

    [MethodImpl(Phase)]
    static void CopyReferences(Account account)
    {
        for (int i = 0; i < 60; i++)
            Array.Copy(From, To, From.Length);
        account.Charge();
    }

    [MethodImpl(Phase)]
    static void ShortCalls(Account account)
    {
        for (int i = 0; i < 1500; i++)
            Helper.Count(20);
        account.Charge();
    }

    [MethodImpl(Phase)]
    static void EarlyInMillisecond(Account account)
    {
        while (Stopwatch.GetTimestamp() % Millisecond < 300 * Microsecond) { }
        account.Charge();
    }

    [MethodImpl(Phase)]
    static void LateInMillisecond(Account account)
    {
        while (Stopwatch.GetTimestamp() % Millisecond >= 300 * Microsecond) { }
        account.Charge();
    }

    [MethodImpl(Phase)]
    static void Allocate(Account account)
    {
        for (int i = 0; i < 300; i++)
            garbage = new byte[1000];
        account.Charge();
    }

    [MethodImpl(Phase)]
    static void ShortWait(Account account, int question, int answer)
    {
        Helper.Ring(question, 1);
        Helper.WaitForRing(answer);
        account.Charge();
    }

    [MethodImpl(Phase)]
    static void LongerWait(Account account, int question, int answer)
    {
        Helper.Ring(question, About(15 * Microsecond));
        Helper.WaitForRing(answer);
        account.Charge();
    }

    [MethodImpl(Phase)]
    static void WaitUndisturbed(Account account)
    {
        SpinFor(5 * Millisecond);
        account.Charge(Helper.WaitUndisturbed(20) ? "Undisturbed" : "Interrupted");
    }
}
