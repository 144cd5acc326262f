using System.Text.RegularExpressions;
using Microsoft.Diagnostics.Tracing.Parsers.Clr;

/// <summary>The module, scope, name and signature of each method in a trace's rundown events.</summary>
sealed class Functions
{
    readonly Dictionary<long, string> modules = [];
    readonly List<(long Module, string[] Parts)> methods = [];

    public Functions(ClrRundownTraceEventParser rundown)
    {
        rundown.MethodDCStartVerbose += AddMethod;
        rundown.MethodDCStopVerbose += AddMethod;
        rundown.LoaderModuleDCStart += AddModule;
        rundown.LoaderModuleDCStop += AddModule;
    }

    public List<string[]> List() =>
        [.. methods.Select(method => method.Parts.Prepend(modules.GetValueOrDefault(method.Module, "")).ToArray())];

    void AddMethod(MethodLoadUnloadVerboseTraceData method) =>
        methods.Add((method.ModuleID, [method.MethodNamespace, method.MethodName, method.MethodSignature]));

    void AddModule(ModuleLoadUnloadTraceData module) =>
        modules[module.ModuleID] = Regex.Replace(Path.GetFileName(module.ModuleILPath), @"\.dll$", "");
}
