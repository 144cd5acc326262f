// Client PORT: uses DiagnosticsClient on "PATH,connect" or, as a listening collector, on "PATH,listen".
// It reads a session live, stops it once it has seen samples and a counter, and prints what it saw.

using System.Diagnostics.Tracing;
using Microsoft.Diagnostics.NETCore.Client;
using Microsoft.Diagnostics.Tracing;

const string Sampler = "Microsoft-DotNETCore-SampleProfiler";

await using var connector = await DiagnosticsClientConnector.FromDiagnosticPort(args[0], default);
DiagnosticsClient client = connector.Instance;
Console.WriteLine($"TMPDIR={client.GetProcessEnvironment()["TMPDIR"]}");

using EventPipeSession session = client.StartEventPipeSession(
    [
        new EventPipeProvider(Sampler, EventLevel.Informational),
        new EventPipeProvider("System.Runtime", EventLevel.Informational, 0,
                              new Dictionary<string, string> { ["EventCounterIntervalSec"] = "0.1" }),
    ], requestRundown: false);
client.ResumeRuntime();

var source = new EventPipeEventSource(session.EventStream);
bool sampled = false, counted = false;
Task stopping = null;
source.AllEvents += data =>
{
    sampled |= data.ProviderName == Sampler;
    counted |= data.EventName == "EventCounters";
    if (sampled && counted)
        stopping ??= Task.Run(session.Stop);
};
source.Dynamic.All += _ => { };
source.Process();
await stopping;
Console.WriteLine($"lost={source.EventsLost}");
