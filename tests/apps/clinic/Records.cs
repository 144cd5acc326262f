using System.Collections.Concurrent;
using System.Globalization;
using System.IO.Compression;
using System.Text.RegularExpressions;
using System.Threading.Channels;

namespace Clinic;

public sealed record Patient(int Id, string Name, string Email);

public readonly record struct Visit(int Id, int Patient, DateTime Day, int Code, decimal Fee);

// It stands in for the database.
public sealed class Registry
{
    const int Patients = 1000, VisitsEach = 300;

    public Visit[] Visits { get; } = new Visit[Patients * VisitsEach];

    public Registry()
    {
        var opening = new DateTime(2020, 1, 1);
        for (var id = 0; id < Visits.Length; id++)
            Visits[id] = new Visit(id, id / VisitsEach, opening.AddDays(id % 1500), id % 50, 20 + id % 90);
    }

    public Patient Find(int id) => id is >= 0 and < Patients
        ? new Patient(id, $"Patient {id}", $"patient{id}@clinic.invalid")
        : throw new NotFoundException($"There is no patient {id}.");

    public IEnumerable<Visit> VisitsOf(int patient) =>
        new ArraySegment<Visit>(Visits, Find(patient).Id * VisitsEach, VisitsEach);
}

public sealed class Charts(Registry registry)
{
    // There are only so many patients, so nothing is ever evicted. But the key holds the query string.
    readonly ConcurrentDictionary<string, byte[]> rendered = new();

    public byte[] Render(int patient, string url)
    {
        if (rendered.TryGetValue(url, out var json))
            return json;
        var chart = new { Patient = registry.Find(patient), Visits = registry.VisitsOf(patient) };
        json = JsonSerializer.SerializeToUtf8Bytes(chart); // guilty: cache-buster
        return rendered[url] = json;
    }
}

public static class Referrals
{
    static readonly Regex Words = new(@"^(\w+\s?)+$", RegexOptions.Compiled);
    static readonly Regex Spaces = new(@"\s+", RegexOptions.Compiled);

    public static bool IsPlainText(string reason)
    {
        var tidy = Spaces.Replace(reason.Trim(), " ");
        if (tidy.Length > 200)
            return false;
        return Words.IsMatch(tidy); // guilty: question-mark
    }
}

public sealed record ImportSummary(int Imported, int Rejected, decimal Highest);

public static class LabResults
{
    // A row is "patient;test;value".
    public static ImportSummary Import(List<string> rows)
    {
        var values = new List<decimal>();
        var rejected = 0;
        foreach (var row in rows)
        {
            try
            {
                values.Add(ReadValue(row.Split(';')));
            }
            catch (FormatException)
            {
                rejected++;
            }
        }
        return new ImportSummary(values.Count, rejected, values.DefaultIfEmpty().Max());
    }

    static decimal ReadValue(string[] fields)
    {
        if (fields.Length != 3)
            throw new FormatException("A row has three fields.");
        var value = decimal.Parse(fields[2], CultureInfo.InvariantCulture); // guilty: units-in-values
        return Math.Round(value, 2);
    }
}

public sealed record Document(int Patient, byte[] Content);

public sealed class Archiver : BackgroundService
{
    readonly Channel<Document> pending = Channel.CreateBounded<Document>(1);

    public bool TryAdd(Document document) => pending.Writer.TryWrite(document);

    protected override async Task ExecuteAsync(CancellationToken stopping)
    {
        await foreach (var document in pending.Reader.ReadAllAsync(stopping))
        {
            var path = Path.Combine(Path.GetTempPath(), $"clinic-{document.Patient}.br");
            await File.WriteAllBytesAsync(path, Pack(document.Content), stopping);
        }
    }

    static byte[] Pack(byte[] content)
    {
        var packed = new byte[BrotliEncoder.GetMaxCompressedLength(content.Length)];
        BrotliEncoder.TryCompress(content, packed, out var size, quality: 11, window: 22); // guilty: bulk-archive
        return packed[..size];
    }
}
