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

    [DllImport("helper", EntryPoint = "helper_thread_cpu_time"), SuppressGCTransition]
    public static extern long ThreadCpuNanoseconds();

    [DllImport("helper", EntryPoint = "helper_thread_id")]
    public static extern int ThreadId();

    /// <summary>Pins the calling thread to one of the CPUs that the process may use, counting round.</summary>
    [DllImport("helper", EntryPoint = "helper_pin")]
    public static extern void Pin(int cpu);
}
