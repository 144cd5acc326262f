namespace Clinic;

[ApiController]
[Route("patients")]
public sealed class PatientsController(Registry registry, Charts charts, Archiver archiver) : ControllerBase
{
    [HttpGet("{id}")]
    public Patient Get(int id) => registry.Find(id);

    [HttpGet("{id}/chart")]
    public IActionResult Chart(int id) =>
        File(charts.Render(id, Request.Path + Request.QueryString), "application/json");

    [HttpPost("{id}/referrals")]
    public object Refer(int id, [FromQuery] string reason) =>
        new { registry.Find(id).Name, Accepted = Referrals.IsPlainText(reason) };

    [HttpPost("{id}/documents")]
    public async Task<IActionResult> Upload(int id)
    {
        using var content = new MemoryStream();
        await Request.Body.CopyToAsync(content);
        return archiver.TryAdd(new Document(id, content.ToArray())) ? Accepted() : StatusCode(429);
    }
}

[ApiController]
[Route("lab")]
public sealed class LabController : ControllerBase
{
    [HttpPost("results")]
    public async Task<ImportSummary> Import()
    {
        using var reader = new StreamReader(Request.Body);
        var rows = new List<string>();
        while (await reader.ReadLineAsync() is { } row)
            rows.Add(row);
        return LabResults.Import(rows);
    }
}

[ApiController]
[Route("billing")]
public sealed class BillingController(Billing billing) : ControllerBase
{
    [HttpGet("prices/{code}")]
    public decimal Price(int code) => billing.Price(code);

    [HttpGet("estimates/{patient}")]
    public async Task<IActionResult> Estimate(int patient) => Ok(await billing.EstimateAsync(patient));

    [HttpGet("ledger")]
    public object Ledger([FromQuery] int? patient, [FromQuery] int page) => billing.Ledger(patient, page);
}
