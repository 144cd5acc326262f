// Managed code that calls into code which is neither its runtime's nor an ordinary library's.

using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using static System.Runtime.CompilerServices.MethodImplOptions;

/// <summary>
/// Spins in anonymous executable memory, called from AnonymousCode.Enter. If args[0] is "for-ever" that code never
/// returns. Otherwise it also calls AnonymousCode.Callback, and returns now and then.
/// </summary>
static unsafe class AnonymousCode
{
    static long sink;

    [DllImport("helper", EntryPoint = "helper_generate")]
    static extern delegate* unmanaged<delegate* unmanaged<void>, long> Generate(bool forEver);

    static void Run(string[] args)
    {
        // The first call compiles the glue, which would overwrite what Decoy leaves on the stack.
        Enter(Generate(false));
        var code = Generate(args[0] == "for-ever");
        Stage.Ready();
        while (true)
        {
            sink += Decoy(200);
            sink += Enter(code);
        }
    }

    /// <summary>Leaves return addresses where the generated code will have its frame.</summary>
    [MethodImpl(NoInlining | AggressiveOptimization)]
    static long Decoy(int depth) => depth > 0 ? Decoy(depth - 1) ^ 5 : sink;

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static long Enter(delegate* unmanaged<delegate* unmanaged<void>, long> code) => code(&Callback) + 1;

    [UnmanagedCallersOnly]
    static void Callback()
    {
        for (int i = 0; i < 100_000; i++)
            sink = sink * 31 + i;
    }
}

/// <summary>When it hears the path of a build of tests/apps/guest, it loads that library and hangs in it.</summary>
static unsafe class CallsGuest
{
    static void Run(string[] args)
    {
        Stage.Ready();
        nint library = NativeLibrary.Load(Stage.Listen());
        ((delegate* unmanaged<void>)NativeLibrary.GetExport(library, "guest_hang"))();
        Stage.Say("returned");
    }
}
