using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.IO;
using System.IO.Compression;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Text;
using System.Text.Json;
using System.Threading;

namespace Shop;

record Item(int Product, int Quantity);
record Request(string Route, string Query, string Coupon, Item[] Items);

static class Customers
{
    public static void Visit(Catalog catalog, BlockingCollection<byte[]> requests)
    {
        var random = new Random(1);
        byte[][] habits = [.. Enumerable.Range(0, 200).Select(
            _ => JsonSerializer.SerializeToUtf8Bytes(Invent(catalog, random)))];
        while (true)
            requests.Add(habits[random.Next(habits.Length)]);
    }

    static Request Invent(Catalog catalog, Random random) => new(
        random.Next(5) switch { 0 => "/search", 1 => "/recommend", _ => "/checkout" },
        catalog.Products[random.Next(catalog.Products.Length)].Name.Remove(3, 1),
        random.Next(4) == 0 ? "EXPIRED" : "SPRING-15",
        [.. Enumerable.Range(0, 60).Select(_ => new Item(random.Next(catalog.Products.Length), random.Next(1, 5)))]);
}

// In a program this small the JIT would fold most layers into their callers, as it would not in a real one.
sealed class Server(Catalog catalog, Ledger ledger)
{
    readonly Checkout checkout = new(catalog, ledger);

    public void Serve(BlockingCollection<byte[]> requests)
    {
        foreach (byte[] body in requests.GetConsumingEnumerable())
            Compress(Route(Parse(body)));
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static Request Parse(byte[] body) => JsonSerializer.Deserialize<Request>(body);

    [MethodImpl(MethodImplOptions.NoInlining)]
    string Route(Request request) => request.Route switch
    {
        "/search" => Pages.Render(catalog.Search(request.Query)),
        "/recommend" => Pages.Render(catalog.Recommend(request.Items[0].Product)),
        _ => Pages.Render(checkout.Place(request)),
    };

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Compress(string page)
    {
        using var gzip = new GZipStream(new MemoryStream(), CompressionLevel.Optimal);
        gzip.Write(Encoding.UTF8.GetBytes(page));
    }
}

static class Pages
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    public static string Render(List<Product> products) =>
        string.Concat(products.Select(product => $"<li>{product.Name}: {product.Price:C}</li>"));

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static string Render(Order order) => JsonSerializer.Serialize(order);
}

static class Database
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Commit() => Thread.Sleep(1);
}
