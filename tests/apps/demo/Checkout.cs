using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Text.RegularExpressions;
using System.Threading;

namespace Shop;

record Line(string Name, int Quantity, decimal Total);
record Order(List<Line> Lines, decimal Discount, decimal Tax, int Parcels);

sealed class Checkout(Catalog catalog, Ledger ledger)
{
    static readonly Regex Fragile = new(@"\b(ceramic|granite)\s+(lamp|planter|kettle)\b", RegexOptions.IgnoreCase);

    [MethodImpl(MethodImplOptions.NoInlining)]
    public Order Place(Request request)
    {
        List<Line> lines = [.. request.Items.Select(Price)];
        var order = new Order(lines, Discount(request.Coupon), Tax(lines), Pack(lines));
        ledger.Add(order);
        Database.Commit();
        return order;
    }

    // Looks each product up by scanning the catalog: the kind of slip that a profile shows at a glance.
    [MethodImpl(MethodImplOptions.NoInlining)]
    Line Price(Item item)
    {
        Product product = catalog.Products.First(candidate => candidate.Id == item.Product);
        return new Line(product.Name, item.Quantity, product.Price * item.Quantity);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static decimal Discount(string coupon)
    {
        try
        {
            return decimal.Parse(coupon.Split('-')[^1]) / 100;
        }
        catch (FormatException)
        {
            return 0;
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static decimal Tax(List<Line> lines) =>
        Enumerable.Range(1, 12).Sum(rate => lines.Sum(line => decimal.Round(line.Total * rate / 700, 2)));

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Pack(List<Line> lines) => 1 + lines.Count(line => Fragile.IsMatch(line.Name));
}

sealed class Ledger
{
    readonly Queue<Order> orders = new();

    public void Add(Order order)
    {
        lock (orders)
        {
            orders.Enqueue(order);
            if (orders.Count > 2000)
                orders.Dequeue();
        }
    }

    // Holds the lock for the whole query, so checkouts wait behind it.
    [MethodImpl(MethodImplOptions.NoInlining)]
    public List<string> BestSellers()
    {
        lock (orders)
            return [.. orders.SelectMany(order => order.Lines).OrderBy(line => line.Total).GroupBy(line => line.Name)
                .OrderByDescending(group => group.Sum(line => line.Total)).Select(group => group.Key)];
    }
}

sealed class SalesReport(Ledger ledger)
{
    public void RefreshForever()
    {
        while (true)
        {
            Thread.Sleep(2500);
            for (int region = 0; region < 4; region++)
                ledger.BestSellers();
        }
    }
}
