using System.Runtime.InteropServices;

/// <summary>Spins in Phases.Burn, beside a thread that spins in C and has no managed frame at all.</summary>
static class ForeignThread
{
    const long OneHourInNanoseconds = 3_600_000_000_000;

    static void Run(string[] args)
    {
        nint spin = NativeLibrary.GetExport(NativeLibrary.Load("helper", typeof(Helper).Assembly, null), "helper_spin");
        pthread_create(out _, 0, spin, OneHourInNanoseconds);
        Stage.Ready();
        while (true)
            Phases.Burn(10);
    }

    [DllImport("libc")]
    static extern int pthread_create(out nint thread, nint attributes, nint start, long argument);
}
