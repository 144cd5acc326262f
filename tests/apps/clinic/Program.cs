// A clinic's web service, with ten mistakes. Each guilty line ends in a comment that names its incident.
// The arguments are the ports of its partners' web server and of its mail server.
// It prints its address, and ends when it reads a line.

global using System;
global using System.Collections.Generic;
global using System.IO;
global using System.Linq;
global using System.Net.Http;
global using System.Net.Http.Json;
global using System.Text.Json;
global using System.Threading;
global using System.Threading.Tasks;
global using Microsoft.AspNetCore.Http;
global using Microsoft.AspNetCore.Mvc;
global using Microsoft.Extensions.Hosting;

using Clinic;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Logging;

ThreadPool.SetMinThreads(16, 16);

var builder = WebApplication.CreateBuilder();
builder.WebHost.UseUrls("http://127.0.0.1:0");
builder.Logging.SetMinimumLevel(LogLevel.Warning).AddConsole(log => log.LogToStandardErrorThreshold = LogLevel.Trace);
builder.Services.AddControllers();
builder.Services
    .AddSingleton(new HttpClient(new SocketsHttpHandler { UseProxy = false })
    {
        BaseAddress = new Uri($"http://127.0.0.1:{args[0]}"),
    })
    .AddSingleton(new Mailer("127.0.0.1", int.Parse(args[1])))
    .AddSingleton<Registry>()
    .AddSingleton<Schedule>()
    .AddSingleton<WaitingRoom>()
    .AddSingleton<Charts>()
    .AddSingleton<Tariffs>()
    .AddSingleton<Insurer>()
    .AddSingleton<AuditLog>()
    .AddSingleton<Archiver>()
    .AddScoped<Billing>()
    .AddHostedService(services => services.GetRequiredService<Archiver>())
    .AddHostedService<TariffRefresher>();

var app = builder.Build();
app.UseMiddleware<ErrorMiddleware>();
app.UseMiddleware<PortalSessionMiddleware>();
app.MapControllers();

app.MapGet("/doctors/{doctor}/slots", (int doctor, Schedule schedule) => schedule.FreeSlots(doctor));
app.MapPost("/doctors/{doctor}/cover/{colleague}",
    (int doctor, int colleague, Schedule schedule) => schedule.HandOver(doctor, colleague));
app.MapPost("/appointments/{patient}/confirm", (int patient, Registry registry, Mailer mailer) =>
{
    mailer.Confirm(registry.Find(patient));
    return Results.Accepted();
});
app.MapGet("/waiting-room/next", (WaitingRoom room, CancellationToken aborted) => room.NextAsync(aborted));
app.MapGet("/portal/visits/{patient}", (int patient, Registry registry) => registry.VisitsOf(patient).Take(5));
app.MapGet("/counters", () => new
{
    PauseSeconds = GC.GetTotalPauseDuration().TotalSeconds,
    HeapBytes = GC.GetTotalMemory(false),
    Contentions = Monitor.LockContentionCount,
    Threads = ThreadPool.ThreadCount,
    Queued = ThreadPool.PendingWorkItemCount,
});

await app.StartAsync();
Console.WriteLine(app.Urls.Single());
Console.ReadLine();
