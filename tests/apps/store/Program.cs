// A small web service with customers of its own. Its supplier turns slow for a while, and then it exits.

using System.Net;
using Store;

ThreadPool.SetMinThreads(16, 16);
var builder = WebApplication.CreateSlimBuilder();
builder.Logging.ClearProviders();
builder.WebHost.ConfigureKestrel(kestrel => kestrel.Listen(IPAddress.Loopback, 0));
var app = builder.Build();
var prices = new Prices();
app.MapGet("/basket/{id}", (int id) => prices.Total(id));
app.MapGet("/health", () => "well");
await app.StartAsync();

Console.WriteLine("ready");
Console.ReadLine();
new Thread(prices.RefreshForever) { Name = "price-refresh", IsBackground = true }.Start();
var customer = new HttpClient(new SocketsHttpHandler { UseProxy = false }) { BaseAddress = new(app.Urls.First()) };
for (int i = 0; i < 7; i++)
    _ = Visit(i == 0 ? "/health" : $"/basket/{i}");

await Task.Delay(TimeSpan.FromSeconds(4));
Supplier.Delay = TimeSpan.FromMilliseconds(900);
await Task.Delay(TimeSpan.FromSeconds(6));
Supplier.Delay = TimeSpan.Zero;
await Task.Delay(TimeSpan.FromSeconds(2));

async Task Visit(string path)
{
    while (true)
    {
        await customer.GetStringAsync(path);
        await Task.Delay(20);
    }
}
