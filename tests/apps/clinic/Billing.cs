namespace Clinic;

public sealed record Coverage(decimal Share);

public sealed record Estimate(string Name, decimal Total, decimal OwnShare);

public sealed record LedgerLine(string Number, string Account, string Day, string Service, string Amount);

public sealed class Billing(Registry registry, Tariffs tariffs, Insurer insurer)
{
    const int PageSize = 20;

    public decimal Price(int code) => Math.Round(tariffs.PriceOf(code) * 1.07m, 2);

    public async Task<Estimate> EstimateAsync(int id)
    {
        var patient = registry.Find(id);
        var total = registry.VisitsOf(id).TakeLast(3).Sum(visit => visit.Fee);
        var discount = await insurer.DiscountAsync(patient);
        var coverage = await insurer.CoverageAsync(patient);
        return new Estimate(patient.Name, total, total * (1 - discount) * (1 - coverage.Share));
    }

    // Without a patient it formats the whole ledger to show one page.
    public object Ledger(int? patient, int page)
    {
        var visits = patient is { } id ? registry.VisitsOf(id) : registry.Visits;
        var lines = visits.Select(v => new LedgerLine("INV-" + v.Id, "ACC-" + v.Patient, v.Day.ToString("O"), "SVC-" + v.Code, "EUR " + v.Fee)).ToList(); // guilty: whole-ledger
        return new { lines.Count, Lines = lines.Skip(page * PageSize).Take(PageSize).ToArray() };
    }
}

public sealed class Insurer(HttpClient partners)
{
    public async Task<decimal> DiscountAsync(Patient patient)
    {
        var plan = await partners.GetFromJsonAsync<Coverage>($"/plans?member={patient.Id}");
        return plan.Share / 10;
    }

    public async Task<Coverage> CoverageAsync(Patient patient)
    {
        using var response = await partners.GetAsync($"/coverage?member={patient.Id}"); // guilty: slow-insurer
        response.EnsureSuccessStatusCode();
        return await response.Content.ReadFromJsonAsync<Coverage>();
    }
}

public sealed class Tariffs(HttpClient partners)
{
    readonly object gate = new();
    decimal[] prices = [];

    public decimal PriceOf(int code)
    {
        lock (gate)
            return prices.ElementAtOrDefault(code);
    }

    public void Refresh()
    {
        using var request = new HttpRequestMessage(HttpMethod.Get, "/tariffs");
        lock (gate)
        {
            using var response = partners.Send(request); // guilty: tariff-refresh
            prices = JsonSerializer.Deserialize<decimal[]>(response.Content.ReadAsStream());
        }
    }
}

public sealed class TariffRefresher(Tariffs tariffs) : BackgroundService
{
    protected override async Task ExecuteAsync(CancellationToken stopping)
    {
        while (true)
        {
            await Task.Delay(TimeSpan.FromMilliseconds(400), stopping);
            tariffs.Refresh();
        }
    }
}
