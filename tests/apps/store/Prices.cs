using System.Runtime.CompilerServices;

namespace Store;

sealed class Prices
{
    readonly object gate = new();
    decimal[] byProduct = Supplier.Download();

    public decimal Total(int basket)
    {
        lock (gate)
            return byProduct.Where((_, product) => product % basket == 0).Sum();
    }

    public void RefreshForever()
    {
        while (true)
        {
            Reload();
            Thread.Sleep(100);
        }
    }

    // The slip: every basket waits for as long as the supplier takes.
    [MethodImpl(MethodImplOptions.NoInlining)]
    void Reload()
    {
        lock (gate)
        {
            Thread.Sleep(Supplier.Delay);
            byProduct = Supplier.Download();
        }
    }
}

static class Supplier
{
    public static TimeSpan Delay { get; set; }

    public static decimal[] Download() => [.. Enumerable.Range(1, 2000).Select(product => product / 4m)];
}
