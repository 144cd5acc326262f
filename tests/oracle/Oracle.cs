// Oracle PID prints, for each range of compiled code outside the shared framework, what ClrMD and
// System.Reflection.Metadata say of it: "START END KIND ENTRY NAME", a tab, and "TOKEN PLACE".
// PLACE is "FILE:LINE" if the assembly has a PDB, and else the IL offset; or "-" if there is none.

using System.Reflection.Metadata;
using System.Reflection.Metadata.Ecma335;
using System.Reflection.PortableExecutable;
using Microsoft.Diagnostics.Runtime;

const int NoMapping = -1, Prolog = -2, Epilog = -3;
const int RuntimeAsync = 0x2000;

using var output = new StreamWriter(Console.OpenStandardOutput());
// The test has stopped the process. Without symbol paths, nothing is downloaded.
using DataTarget target = DataTarget.AttachToProcess(int.Parse(args[0]), suspend: false, new() { SymbolPaths = [] });
ClrInfo version = target.ClrVersions.Single();
string dac = Path.Combine(Path.GetDirectoryName(version.ModuleInfo.FileName), "libmscordaccore.so");
ClrRuntime runtime = version.CreateRuntime(dac, ignoreMismatch: true);

foreach (ClrModule module in runtime.EnumerateModules())
{
    string name = Path.GetFileName(module.Name) ?? "";
    bool isFramework = name.StartsWith("System.") && name != "System.Management.Automation.dll";
    if (isFramework || !File.Exists(module.Name) || module.Name.Contains("/shared/"))
        continue;
    using var image = new PEReader(File.OpenRead(module.Name));
    image.TryOpenAssociatedPortablePdb(module.Name, path => File.Exists(path) ? File.OpenRead(path) : null,
                                       out MetadataReaderProvider pdb, out _);
    var methods = module.EnumerateTypeDefToMethodTableMap()
        .Select(type => runtime.GetTypeByMethodTable(type.MethodTable)).Where(type => type != null)
        .SelectMany(type => type.Methods)
        .Where(method => method.HotColdInfo.HotSize > 0 && Defines(image.GetMetadataReader(), method))
        .DistinctBy(method => method.NativeCode);
    foreach (ClrMethod method in methods)
        Print(method, image, pdb?.GetMetadataReader());
}

// A type also lists the methods that it inherits, with the tokens of their own modules.
static bool Defines(MetadataReader metadata, ClrMethod method) =>
    (method.Type.MetadataToken & 0xffffff) is int row and > 0 &&
    metadata.GetTypeDefinition(MetadataTokens.TypeDefinitionHandle(row)).GetMethods()
        .Any(handle => MetadataTokens.GetToken(handle) == method.MetadataToken &&
                       metadata.StringComparer.Equals(metadata.GetMethodDefinition(handle).Name, method.Name));

void Print(ClrMethod method, PEReader image, MetadataReader pdb)
{
    var handle = MetadataTokens.MethodDefinitionHandle(method.MetadataToken & 0xffffff);
    MethodDefinition definition = image.GetMetadataReader().GetMethodDefinition(handle);
    string kind = ((int)definition.ImplAttributes & RuntimeAsync) != 0 ? "async" : "plain";
    int rva = definition.RelativeVirtualAddress;
    if (rva == 0)
        return;
    ILToNativeMap[] map = [.. method.ILOffsetMap];
    for (int i = 0; i < map.Length; i++)
    {
        ulong start = map[i].StartAddress;
        ulong end = i + 1 < map.Length ? map[i + 1].StartAddress : method.NativeCode + method.HotColdInfo.HotSize;
        // While a method is being recompiled, ClrMD can give the old code's map with the new code's
        // address. The end of that map's last range is then unknown.
        if (start >= end || (i + 1 == map.Length && start < method.NativeCode))
            continue;
        int offset = Offset(map, i);
        string place = pdb == null ? (offset == NoMapping ? "-" : offset.ToString())
            : offset == NoMapping ? OnlyLine(pdb, handle)
            : Line(pdb, handle, offset, image.GetMethodBody(rva));
        output.WriteLine($"{start:x} {end:x} {kind} {method.NativeCode:x} {method.Type.Name}.{method.Name}" +
                         $"\t{method.MetadataToken:x} {place}");
    }
}

// An epilog belongs to the code before it, and a prolog to the code after it.
static int Offset(ILToNativeMap[] map, int index) => map[index].ILOffset switch
{
    Epilog => index > 0 ? Offset(map, index - 1) : NoMapping,
    Prolog => map.Skip(index).Select(entry => entry.ILOffset).FirstOrDefault(offset => offset >= 0, NoMapping),
    int offset => offset,
};

// Hidden code has the line before it, unless it is in a handler.
static string Line(MetadataReader pdb, MethodDefinitionHandle method, int offset, MethodBodyBlock body)
{
    bool inHandler = body.ExceptionRegions.Any(region =>
        offset >= (region.Kind == ExceptionRegionKind.Filter ? region.FilterOffset : region.HandlerOffset) &&
        offset < region.HandlerOffset + region.HandlerLength);
    SequencePoint point = pdb.GetMethodDebugInformation(method).GetSequencePoints()
        .LastOrDefault(point => point.Offset <= offset && (inHandler || !point.IsHidden));
    return point.Document.IsNil || point.IsHidden ? "-" : Describe(pdb, point);
}

// Braces, which are points of one character, do not count.
static string OnlyLine(MetadataReader pdb, MethodDefinitionHandle method) =>
    pdb.GetMethodDebugInformation(method).GetSequencePoints().Where(point => !point.IsHidden)
        .Where(point => point.StartLine != point.EndLine || point.EndColumn - point.StartColumn != 1)
        .Select(point => Describe(pdb, point)).Distinct().ToArray() is [string only] ? only : "-";

static string Describe(MetadataReader pdb, SequencePoint point) =>
    $"{pdb.GetString(pdb.GetDocument(point.Document).Name)}:{point.StartLine}";
