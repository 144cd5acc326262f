using System.Runtime.InteropServices;

/// <summary>The functions of native/helper.c.</summary>
static class Helper
{
    [DllImport("helper", EntryPoint = "helper_spin")]
    public static extern void Spin(long nanoseconds);

    [DllImport("helper", EntryPoint = "helper_spin"), SuppressGCTransition]
    public static extern void SpinWithoutTransition(long nanoseconds);

    [DllImport("helper", EntryPoint = "helper_count")]
    public static extern ulong Count(long rounds);

    /// <summary>False if a signal cut the sleep short.</summary>
    [DllImport("helper", EntryPoint = "helper_sleep")]
    public static extern bool Sleep(long nanoseconds);

    /// <summary>False if a signal, a debugger or a freezer cut the wait short.</summary>
    [DllImport("helper", EntryPoint = "helper_wait_undisturbed")]
    public static extern bool WaitUndisturbed(int milliseconds);

    /// <summary>A way for two threads to wake each other that always blocks and never spins.</summary>
    [DllImport("helper", EntryPoint = "helper_bell_new")]
    public static extern int NewBell();

    [DllImport("helper", EntryPoint = "helper_bell_ring")]
    public static extern void Ring(int bell, long value);

    [DllImport("helper", EntryPoint = "helper_bell_wait")]
    public static extern long WaitForRing(int bell);

    [DllImport("helper", EntryPoint = "helper_thread_cpu_time"), SuppressGCTransition]
    public static extern long ThreadCpuNanoseconds();

    [DllImport("helper", EntryPoint = "helper_thread_id")]
    public static extern int ThreadId();

    /// <summary>Pins the calling thread to one of the CPUs that the process may use, counting round.</summary>
    [DllImport("helper", EntryPoint = "helper_pin")]
    public static extern void Pin(int cpu);
}
