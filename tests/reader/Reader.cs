// Prints what TraceEvent makes of a nettrace file, as one line of JSON.
// With no arguments it takes one path a line from stdin, so that a test run pays for its start-up once.

using System.Text.Json;
using Microsoft.Diagnostics.Symbols;
using Microsoft.Diagnostics.Tracing;
using Microsoft.Diagnostics.Tracing.Etlx;
using Microsoft.Diagnostics.Tracing.EventPipe;
using Microsoft.Diagnostics.Tracing.Parsers;
using Microsoft.Diagnostics.Tracing.Parsers.Clr;
using Microsoft.Diagnostics.Tracing.Stacks;

sealed class Reader(TraceLog log)
{
    readonly List<string[]> stacks = [];
    readonly Dictionary<StackSourceCallStackIndex, int> stackNumbers = [];
    readonly MutableTraceEventStackSource source = new(log) { OnlyManagedCodeStacks = true };

    static void Main(string[] paths)
    {
        foreach (string path in paths)
            Print(path);
        while (paths.Length == 0 && Console.ReadLine() is string path)
            Print(path);
    }

    static void Print(string path)
    {
        string converted = Path.GetTempFileName();
        object result;
        try
        {
            TraceLog.CreateFromEventPipeDataFile(path, converted);
            using var log = new TraceLog(converted);
            result = new Reader(log).Dump(path);
        }
        catch (Exception error)
        {
            result = new { error = error.ToString() };
        }
        File.Delete(converted);
        Console.WriteLine(JsonSerializer.Serialize(result));
    }

    object Dump(string path)
    {
        // The stream itself is read too, because the conversion drops rundown events and sorts the rest.
        var counts = new Dictionary<string, int>();
        var methods = new List<string>();
        int disordered = 0;
        double latest = double.MinValue;
        using var stream = new EventPipeEventSource(path);
        var rundown = new ClrRundownTraceEventParser(stream);
        void AddMethod(MethodLoadUnloadVerboseTraceData method) =>
            methods.Add($"{method.MethodNamespace}.{method.MethodName}{Arguments(method.MethodSignature)}");
        rundown.MethodDCStartVerbose += AddMethod;
        rundown.MethodDCStopVerbose += AddMethod;
        var functions = new Functions(rundown);
        stream.Clr.All += _ => { };
        stream.Dynamic.All += _ => { };
        new SampleProfilerTraceEventParser(stream).All += _ => { };
        stream.AllEvents += data =>
        {
            string key = $"{data.ProviderName}/{data.EventName}";
            counts[key] = counts.GetValueOrDefault(key) + 1;
            disordered += data.TimeStampRelativeMSec < latest ? 1 : 0;
            latest = data.TimeStampRelativeMSec;
        };
        stream.Process();

        var samples = new List<object>();
        var events = new List<object>();
        foreach (TraceEvent data in log.Events)
        {
            int stack = Number(source.GetCallStack(data.CallStackIndex(), data));
            if (data.ProviderName == SampleProfilerTraceEventParser.ProviderName)
                samples.Add(new object[] {
                    data.TimeStampRelativeMSec, data.ThreadID, BitConverter.ToInt32(data.EventData()), stack });
            else
                events.Add(Describe(data, stack));
        }
        return new
        {
            lost = stream.EventsLost, disordered, counts, methods, functions = functions.List(), samples, events,
            weighed = Weigh(), stacks,
        };
    }

    static string Arguments(string signature) => signature[Math.Max(signature.IndexOf('('), 0)..];

    static object Describe(TraceEvent data, int stack) => new
    {
        time = data.TimeStampRelativeMSec,
        thread = data.ThreadID,
        provider = data.ProviderName,
        name = data.EventName,
        activity = data.ActivityID,
        related_activity = data.RelatedActivityID,
        payload = data.PayloadNames.Distinct().ToDictionary(name => name, name => data.PayloadByName(name)?.ToString()),
        stack,
    };

    // The computer behind topN, both exporters and dotnet-stack.
    List<object> Weigh()
    {
        using var symbols = new SymbolReader(TextWriter.Null, "");
        new SampleProfilerThreadTimeComputer(log, symbols).GenerateThreadTimeStacks(source);
        var weighed = new List<object>();
        source.ForEach(sample =>
            weighed.Add(new object[] { sample.TimeRelativeMSec, sample.Metric, Number(sample.StackIndex) }));
        return weighed;
    }

    int Number(StackSourceCallStackIndex stack)
    {
        if (stackNumbers.TryGetValue(stack, out int number))
            return number;
        var frames = new List<string>();
        for (var at = stack; at != StackSourceCallStackIndex.Invalid; at = source.GetCallerIndex(at))
            frames.Add(source.GetFrameName(source.GetFrameIndex(at), false));
        stacks.Add([.. frames]);
        return stackNumbers[stack] = stacks.Count - 1;
    }
}
