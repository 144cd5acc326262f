// Parks a thread in each kind of method that the compiler renames. A thread's name is the source
// spelling of the method that calls Parking.Park.

using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;
using Shop;
using static System.Runtime.CompilerServices.MethodImplOptions;

Parking.Start("Shop.Cart.TotalAsync", () => new Cart(false).TotalAsync().Result);
Parking.Start("Shop.Cart.Rows", () => new Cart(false).Rows().First());
Parking.Start("Shop.Cart.StreamAsync", () => Cart.StreamAsync().GetAsyncEnumerator().MoveNextAsync().Result ? 1 : 0);
Parking.Start("Shop.Cart.Lambdas.lambda#1", () => Cart.Lambdas(0));
Parking.Start("Shop.Cart.Lambdas.lambda#2", () => Cart.Lambdas(1));
Parking.Start("Shop.Cart.Captures.lambda#1", () => Cart.Captures(1));
Parking.Start("Shop.Cart.AsyncLambda.lambda#1", Cart.AsyncLambda);
Parking.Start("Shop.Cart.Local.Round", Cart.Local);
Parking.Start("Shop.Cart.AsyncLocal.RoundAsync", Cart.AsyncLocal);
Parking.Start("Shop.Cart.Cart", () => new Cart(true).Count);
Parking.Start("Shop.Cart.Line.Total", Cart.Line.Total);
Parking.Start("Shop.Rates.Rates (static)", () => Rates.Standard);
Parking.Start("Shop.Store<int, T2>.Find", () => new Store<int, Cart>().Find());
Parking.Start("Shop.Store<long, double>.FindAsync", () => new Store<long, double>().FindAsync<byte>().Result);
Parking.Start("Program.Main.Helper", Helper);
Parking.Start("Program.Main.lambda#11", [MethodImpl(NoInlining)] () => Parking.Park() + 1);
new Thread(Parking.Serve) { IsBackground = true }.Start();
Thread.CurrentThread.Name = "Program.Main";
await Task.CompletedTask;
return Parking.Park() + 1;

[MethodImpl(NoInlining)]
static int Helper() => Parking.Park() + 2;

static class Parking
{
    static readonly SemaphoreSlim parked = new(0);
    static int count = 1;

    public static void Start(string name, Func<int> work)
    {
        count++;
        new Thread(() => work()) { Name = name, IsBackground = true }.Start();
    }

    [MethodImpl(NoInlining)]
    public static int Park()
    {
        parked.Release();
        Thread.Sleep(Timeout.Infinite);
        return count;
    }

    public static void Serve()
    {
        for (int i = 0; i < count; i++)
            parked.Wait();
        Console.WriteLine($"ready\n{count}");
        Console.In.ReadToEnd();
        Environment.Exit(0);
    }
}

namespace Shop
{
    class Cart
    {
        public int Count;

        [MethodImpl(NoInlining)]
        public Cart(bool parks) => Count = parks ? Parking.Park() : 0;

        public async Task<int> TotalAsync() => await Task.FromResult(Count) + Parking.Park();

        public IEnumerable<int> Rows()
        {
            yield return Parking.Park();
        }

        public static async IAsyncEnumerable<int> StreamAsync()
        {
            yield return await Task.FromResult(1) + Parking.Park();
        }

        public static int Lambdas(int which) => new Func<int>[] { () => Parking.Park() + 3, () => Parking.Park() + 4 }[which]();

        public static int Captures(int extra) => Call(() => Parking.Park() + extra);

        public static int AsyncLambda() => Call(async () => await Task.FromResult(1) + Parking.Park()).Result;

        public static int Local()
        {
            return Round() + 1;

            [MethodImpl(NoInlining)]
            static int Round() => Parking.Park() + 5;
        }

        public static int AsyncLocal()
        {
            return RoundAsync().Result;

            static async Task<int> RoundAsync() => await Task.FromResult(2) + Parking.Park();
        }

        [MethodImpl(NoInlining)]
        static T Call<T>(Func<T> lambda) => lambda();

        public static class Line
        {
            [MethodImpl(NoInlining)]
            public static int Total() => Parking.Park() + 6;
        }
    }

    static class Rates
    {
        public static readonly int Standard;

        static Rates() => Standard = Parking.Park();
    }

    class Store<TKey, TValue>
    {
        [MethodImpl(NoInlining)]
        public int Find() => Parking.Park() + 7;

        public async Task<int> FindAsync<T>() => await Task.FromResult(3) + Parking.Park();
    }
}
