using System.Collections.Concurrent;

namespace Clinic;

public sealed class NotFoundException(string message) : Exception(message);

public sealed class ErrorMiddleware(RequestDelegate next, AuditLog audit)
{
    public async Task InvokeAsync(HttpContext context)
    {
        try
        {
            await next(context);
        }
        catch (NotFoundException missing)
        {
            context.Response.StatusCode = StatusCodes.Status404NotFound;
            await context.Response.WriteAsync(missing.Message);
        }
        audit.Add($"{DateTime.UtcNow:O} {context.Request.Path} {context.Response.StatusCode}");
    }
}

public sealed record Session(bool Active);

// Patients sign in with an identity provider. Staff do not pass through here.
public sealed class PortalSessionMiddleware(RequestDelegate next, HttpClient partners)
{
    public Task InvokeAsync(HttpContext context)
    {
        if (!context.Request.Path.StartsWithSegments("/portal") || IsSignedIn(context))
            return next(context);
        context.Response.StatusCode = StatusCodes.Status401Unauthorized;
        return Task.CompletedTask;
    }

    bool IsSignedIn(HttpContext context)
    {
        var path = $"/identity?session={Uri.EscapeDataString(context.Connection.Id)}";
        var session = partners.GetFromJsonAsync<Session>(path).Result; // guilty: portal-rush
        return session.Active;
    }
}

// Its thread spends nearly all of its life waiting, which harms nobody.
public sealed class AuditLog
{
    readonly BlockingCollection<string> entries = new(10_000);

    public AuditLog() => new Thread(Drain) { IsBackground = true, Name = "audit" }.Start();

    public void Add(string entry) => entries.TryAdd(entry);

    void Drain()
    {
        using var file = File.AppendText(Path.Combine(Path.GetTempPath(), "clinic-audit.log"));
        foreach (var entry in entries.GetConsumingEnumerable())
            file.WriteLine(entry);
    }
}
