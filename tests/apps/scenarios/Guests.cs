// Targets for the tests of native names and of containers.

using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

/// <summary>
/// Spins in fixture_run of the library args[0], which is built from tests/fixtures/library.c. Each line
/// that it hears is another such library to change to, once the last has been unloaded.
/// </summary>
static unsafe class InLibrary
{
    static void Run(string[] args)
    {
        for (string path = args[0]; ;)
        {
            nint library = NativeLibrary.Load(path);
            var run = (delegate* unmanaged<nint, long, nint>)NativeLibrary.GetExport(library, "fixture_run");
            Stage.Ready();
            while (!Stage.TryListen(out path))
                run(0, 1_000_000);
            NativeLibrary.Free(library);
        }
    }
}

/// <summary>Spins in Tenant.Work. For each line that it hears, it collects as often as the line says.</summary>
static class Tenant
{
    static long sink;

    static void Run(string[] args)
    {
        Stage.Ready();
        while (true)
        {
            Work();
            if (!Stage.TryListen(out string line))
                continue;
            for (int i = int.Parse(line); i > 0; i--)
                GC.Collect();
            Stage.Say("collected");
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Work()
    {
        for (int i = 0; i < 1_000_000; i++)
            sink = sink * 31 + i;
    }
}
