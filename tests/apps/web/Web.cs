// An ordinary JSON service. It prints its address, then "ready", and ends when its stdin closes.

using System.Runtime.CompilerServices;
using System.Text.Json;
using System.Text.RegularExpressions;

var builder = WebApplication.CreateBuilder(args);
builder.Logging.ClearProviders();
builder.WebHost.UseUrls("http://127.0.0.1:0");
builder.Services.AddSingleton<Catalog>();
builder.Services.AddScoped<Orders>();

var app = builder.Build();
app.MapGet("/orders/{customer:int}", (int customer, Orders orders) => orders.Summarize(customer));
app.MapGet("/wait/{code}", (Code code) => Waiting.Forever(code));
app.MapGet("/choose/{way:int}", Waiting.Choose);
await app.StartAsync();

Console.WriteLine(app.Urls.Single());
Console.WriteLine("ready");
Console.In.ReadToEnd();

record Product(int Id, string Name, string Category, decimal Price);
record Line(string Product, int Quantity, decimal Total);
record Summary(int Customer, Dictionary<string, decimal> Categories, List<Line> Lines);

sealed class Catalog
{
    public Product[] Products { get; } = [.. Enumerable.Range(0, 500).Select(
        id => new Product(id, $"Item {id:x4} deluxe", $"category-{id % 7}", 1 + id * 0.37m))];
}

sealed class Orders(Catalog catalog)
{
    static readonly Regex Words = new(@"\s+", RegexOptions.Compiled);

    public async Task<Summary> Summarize(int customer)
    {
        Product[] bought = await Load(customer);
        var lines = bought.OrderBy(product => product.Price)
            .Select((product, index) => new Line(Words.Replace(product.Name, "-"), index, product.Price * index));
        var categories = bought.GroupBy(product => product.Category)
            .ToDictionary(group => group.Key, group => group.Sum(product => product.Price));
        return new Summary(customer, categories, [.. lines]);
    }

    async Task<Product[]> Load(int customer)
    {
        byte[] stored = JsonSerializer.SerializeToUtf8Bytes(
            catalog.Products.Where(product => product.Id % 25 == customer % 25));
        await Task.Yield();
        return JsonSerializer.Deserialize<Product[]>(stored);
    }
}

record Code(string Text)
{
    public static bool TryParse(string text, out Code code) => (code = new Code(text)) != null;
}

static class Waiting
{
    public static string Forever(Code code)
    {
        Thread.Sleep(Timeout.Infinite);
        return code.Text;
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static void Choose(int way)
    {
        Once<string>(way);
        Twice(way);
        Twice(way);
        _ = new Point(way);
        Inlined(way);
        Hidden(0);
        Point point = new(way + 1);
        GC.KeepAlive(point.Way);
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static void Inlined(int way) => Hidden(way);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Hidden(int way) => new ManualResetEventSlim(way != 3).Wait();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Once<T>(int way) => new ManualResetEventSlim(way != 0).Wait();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Twice(int way) => new ManualResetEventSlim(way != 1).Wait();

    // C# makes one with "newobj" as a value, and calls the constructor by name for a variable.
    readonly struct Point
    {
        public readonly int Way;

        [MethodImpl(MethodImplOptions.NoInlining)]
        public Point(int way) => new ManualResetEventSlim((Way = way) != 2).Wait();
    }
}
